import { join } from "node:path";
import { expect, test } from "vitest";
import { folder, recipe } from "../../support/cli.ts";
import { useCluster } from "../../support/cluster.ts";

const cluster = useCluster();
const project = (files) =>
  folder({ "recipe.yaml": JSON.stringify({ clusters: { lab: cluster.settings() } }), ...files });

test("a script runs on every node, in the folder where it was typed, with its arguments untouched", async () => {
  const show = `import json, os, sys\nprint(json.dumps([os.environ["WORLD_SIZE"], open("note").read(), *sys.argv[1:]]))`;
  const dir = project({ "sub/show.py": show, "sub/note": "here" });
  const args = ["--on", "${oc.env:HOME}", "a b;$x", "\\${y}", "???"];
  const flags = ["--on", "lab", "--nnodes=2", "--nproc_per_node=1", "--master_port=1"];
  const { exitCode, stderr } = await recipe(join(dir, "sub"), ["exec", ...flags, "show.py", ...args]);
  expect(exitCode, stderr).toBe(0);
  const said = [...stderr.matchAll(/^\[rank \d\] (.*)$/gm)].map(([, line]) => JSON.parse(line));
  expect(said).toEqual(Array(2).fill(["2", "here", ...args]));
  expect(stderr).toContain("--master-port will have no effect with --on");
});

test.each([
  ["a module", ["-m", "fail"]],
  ["a program", ["--no-python", "sh", "-c", "exit 7"]],
])("the exit code of %s on the cluster is passed on", async (_, args) => {
  const { exitCode, stderr } = await recipe(project({ "fail.py": "raise SystemExit(7)" }), [
    "exec",
    "--on=lab",
    ...args,
  ]);
  expect(exitCode, stderr).toBe(7);
});

test("launcher keys reach the job script, and gpu needs their count", async () => {
  const dir = project({ "train.py": "" });
  const dryRun = (...flags) =>
    recipe(dir, ["exec", "--on=lab", "--dry-run", "--nproc-per-node=gpu", ...flags, "train.py"]);
  const { stdout } = await dryRun("-o", "launcher.gpus_per_node=4", "-o", "launcher.time=90m");
  expect(stdout).toMatch(/--gpus-per-node=4/);
  expect(stdout).toMatch(/--ntasks-per-node=4/);
  expect(await dryRun()).toMatchObject({ exitCode: 2, stderr: expect.stringContaining("launcher.gpus_per_node=N") });
});
