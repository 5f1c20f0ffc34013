// The cluster here is a folder of this machine, and its runs have ended, so Slurm is never asked.
import { cpSync, existsSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { runPath } from "../../../launchers/remote/paths.ts";
import { folder, recipe, writeFiles } from "../../support/cli.ts";
import { makeRuns, project } from "../code/support.ts";

async function copiedClusterRun(runDir = undefined) {
  const cluster = { dir: folder() };
  const dir = project({ "recipe.yaml": JSON.stringify({ clusters: { lab: cluster } }) });
  const [run] = await makeRuns(dir, { runDir });
  run.update({ launcher: { kind: "slurm", place: "lab", cluster } });
  const progress = { step: 0, attempt: 0, max_steps: null, reason: null, events_bytes: 0, metrics: {} };
  run.storeStatus({ id: run.id, state: "failed", message: "", ...progress, checks: [], warnings: [], losses: [] });
  const [there, copy] = [join(cluster.dir, runPath(run.record)), join(dir, "runs/r/copy")];
  writeFiles(there, { "checkpoints/1.pt": "weights" });
  cpSync(run.dir, copy, { recursive: true });
  return { run, there, copy, clean: (...args) => recipe(dir, ["clean", ...args]) };
}

test("the cluster's folder stays while another local folder has the run, and is listed when it goes", async () => {
  const { run, there, copy, clean } = await copiedClusterRun(join(folder(), "elsewhere"));
  const checkpoints = await clean(copy, "--checkpoints", "--yes");
  expect(checkpoints.stderr).toContain("hold no checkpoints that can be removed");
  const { stdout, stderr } = await clean(copy, "--yes");
  expect(stdout).not.toContain("on lab");
  expect(stderr).toMatch(/Keeping the files of \S+ on lab, because that run is also in \S*elsewhere/);
  expect([copy, run.dir, join(there, "checkpoints/1.pt")].map(existsSync)).toEqual([false, true, true]);
  expect((await clean(run.id, "--dry-run")).stdout).toContain(`elsewhere, and ${there} on lab`);
}, 60_000);

test("the cluster's folder goes when all of the run's folders do", async () => {
  const { run, there, copy, clean } = await copiedClusterRun();
  const { stdout, stderr } = await clean("--state", "failed", "--yes", "--json");
  expect(JSON.parse(stdout).flatMap(({ cluster }) => cluster ?? [])).toEqual([{ name: "lab", path: there }]);
  expect(stderr).not.toContain("Keeping");
  expect([copy, run.dir, there].map(existsSync)).toEqual([false, false, false]);
}, 60_000);
