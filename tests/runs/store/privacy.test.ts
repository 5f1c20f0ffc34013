import { chmodSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { afterEach, expect, test, vi } from "vitest";
import { packFiles } from "../../../launchers/remote/pack.ts";
import { asPrivateAsRuns } from "../../../launchers/remote/run-files.ts";
import { asFirstLaunched } from "../../../src/api/rerun.ts";
import { folder, recipe } from "../../support/cli.ts";
import { makeRuns, project } from "../code/support.ts";

const modeOf = (...path) => statSync(join(...path)).mode & 0o777;
afterEach(() => vi.unstubAllEnvs());

test.each([
  ["project/recipe.yaml", 0o644, false],
  ["project/recipe.yaml", 0o600, true],
  ["project", 0o700, true],
  ["user/recipe/recipe.yaml", 0o600, true],
])("with %s at mode %i, whether the run, its job and its rerun are private is %s", async (path, mode, isPrivate) => {
  const top = folder({ "project/recipe.yaml": "", "user/recipe/recipe.yaml": "runs_dir: runs", "jobs/j/upload": "" });
  vi.stubEnv("XDG_CONFIG_HOME", join(top, "user"));
  chmodSync(join(top, path), mode);
  const [run] = await makeRuns(join(top, "project"));
  const files = asPrivateAsRuns([{ run }], "jobs/j", [["jobs/j/0.sbatch", Buffer.from("export KEY=1")]]);
  await execa("tar", ["-xzmf", "-", "-C", top], { input: await packFiles(files) });
  const modes = [modeOf(run.dir), modeOf(top, "jobs/j"), modeOf(top, "jobs/j/0.sbatch")];
  expect(modes.map((mode) => (mode & 0o077) === 0)).toEqual([isPrivate, isPrivate, isPrivate]);
  expect((await asFirstLaunched({}, { runs: [run] })).snapshot.hasPrivateRecipe).toBe(isPrivate);
});

test("a report of a private run is private, and replaces only a report", async () => {
  const dir = project({ "train.py": "print(1)" });
  const [run] = await makeRuns(dir);
  run.setExit(0, { code: 1, time: 0, cause: "exited" });
  const report = (file) => recipe(dir, ["report", run.id, "--to", file]);
  expect(await report("train.py")).toMatchObject({ exitCode: 2, stderr: expect.stringContaining("is not a report") });
  expect(readFileSync(join(dir, "train.py"), "utf8")).toBe("print(1)");
  chmodSync(run.dir, 0o700);
  await report("r.html");
  expect(modeOf(dir, "r.html")).toBe(0o600);
  chmodSync(join(dir, "r.html"), 0o644);
  expect([(await report("r.html")).exitCode, modeOf(dir, "r.html")]).toEqual([0, 0o600]);
}, 60_000);
