import { expect, test } from "vitest";
import { LoginNode } from "../../../launchers/remote/login-node.ts";
import { PythonCheck } from "../../../launchers/remote/python/check.ts";
import { checkGpus } from "../../../launchers/slurm/request-checks.ts";
import { resourcesOf } from "../../../launchers/slurm/resources.ts";
import { surveySlurm } from "../../../launchers/slurm/survey.ts";
import { clusterSchema } from "../../../schemas/cluster.ts";
import { launcherSchema } from "../../../schemas/launcher.ts";
import { folder } from "../../support/cli.ts";

const clusterWith = (settings) => clusterSchema.parse({ dir: "/d", ...settings });
const resources = (settings, launcher = {}) => resourcesOf(launcherSchema.parse(launcher), clusterWith(settings));
const here = (settings) => new LoginNode("lab", clusterWith(settings), { notice() {}, progress() {} });

test.for([
  ["gpu:1", undefined, 2],
  ["gpu", undefined, 2],
  ["gpu:a100:4,nvme:1", "nvme:1", "a100:2"],
  ["gpu:2", "gpu:2", 2],
  ["nvme:1", "nvme:1", 2],
])("the plan's two GPUs beat the cluster's gres %s", ([gres, ...expected]) => {
  const { sbatch } = resources({ sbatch: { gres } }, { gpus_per_node: 2 });
  expect([sbatch.gres, sbatch["gpus-per-node"]]).toEqual(expected);
});

test("a plan whose own requests disagree is refused, and more ranks than GPUs are warned of", () => {
  const check = (launcher) => {
    const notices = [];
    const job = {
      resources: resources({}, launcher),
      launches: [{ plan: { launcher: launcherSchema.parse(launcher) } }],
    };
    checkGpus({ cluster: {}, dialog: { notice: (line) => notices.push(line) } }, [job]);
    return notices.join();
  };
  expect(() => check({ gpus_per_node: 2, sbatch: { gres: "gpu:1" } })).toThrow("Remove one of the two");
  expect(check({ nproc_per_node: 4, sbatch: { gres: "gpu:2" } })).toContain("more ranks (4) than GPUs (2)");
  expect(check({ nproc_per_node: 2, sbatch: { gres: "gpu:2" } })).toBe("");
});

test("a variable in dir is warned of", () => {
  expect(resources({ dir: "~/$USER/recipe" }).warnings.join()).toContain("has $USER itself in its name");
});

test.for([
  [["module() { return 1; }", "x=$(echo a\necho b)", "", "module load nope", "true"], "module load nope"],
  [["true; false; true"], "false"],
])("of the setup lines %j, %s is named as the one that failed", async ([setup, named]) => {
  expect((await surveySlurm(here({ setup }), { paths: [], variables: [], requests: [] })).setupFailure).toBe(named);
});

test("setup lines do not change how our own words are read, and dir loses its last slash", async () => {
  const lines = ['words="a b"; set -- $words /de[v]; send_text mine "$# $3 $recipe_dir"'];
  const login = here({ dir: "/d/", setup: ["IFS=,", "set -f"], node: false });
  const { parts } = await surveySlurm(login, { scripts: [lines], paths: [], variables: [], requests: [] });
  expect(`${parts.find(({ label }) => label[0] === "mine").data}`).toBe("3 /dev /d");
});

function verdict(files, module, hasEnvironment) {
  const use = {
    launcher: launcherSchema.parse({}),
    imports: [{ name: "mylib", by: "train.py", isCertain: true, ...module }],
  };
  const probe = JSON.stringify({ missing: ["mylib"], python: "p", version: "3.12.0", packages: {} });
  const parts = ["python3", "project"].map((label) => ({ label: ["python", label], data: probe }));
  if (hasEnvironment) parts.push({ label: ["environment", "project", "hash"], data: "whole\n/env" });
  return JSON.stringify(new PythonCheck(here({}), folder(files), [use]).read(parts));
}
const LISTED = { "pyproject.toml": "[project]\ndependencies = []", "requirements.txt": "mylib" };
const DYNAMIC = { ...LISTED, "pyproject.toml": '[project]\ndynamic = ["dependencies"]' };

test("a module in src is warned of, unless the environment puts src on the path", () => {
  const said = [
    [LISTED, false],
    [DYNAMIC, true],
    [LISTED, true],
  ].map(([files, built]) => verdict(files, { isInSrc: true }, built));
  expect(said.map((text) => text.includes("${project:dir}/src"))).toEqual([true, true, false]);
  expect(said.join()).not.toContain('"ok":false');
});

test("the advice on a missing module names the one file that is read", () => {
  expect(verdict(LISTED, {}, true)).toContain("under [project] in pyproject.toml (extras and requirements.txt are not");
  expect(verdict(DYNAMIC, {}, true)).toContain("in the project's requirements.txt and run");
});
