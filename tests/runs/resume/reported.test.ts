import { rmSync, utimesSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { LoginNode } from "../../../launchers/remote/login-node.ts";
import { remoteHost } from "../../../launchers/remote/ssh/host.ts";
import { clusterSchema } from "../../../schemas/cluster.ts";
import { localHost } from "../../../src/base/local-host.ts";
import { resumePoint } from "../../../src/runs/resume/point.ts";
import { folder, recipe, writeFiles } from "../../support/cli.ts";
import { makeRuns, project } from "../code/support.ts";

// Without `ssh`, a cluster's scripts run on this machine.
const clusterHost = () => remoteHost(new LoginNode("lab", clusterSchema.parse({ dir: folder() }), {}).connection);

function report(run, ...checkpoints) {
  const lines = checkpoints.map((fields) => `${JSON.stringify({ type: "checkpoint", time: 0, ...fields })}\n`);
  writeFiles(run.dir, { "attempts/0/events/rank-0.jsonl": lines.join("") });
}

test.each([
  ["this machine", () => localHost],
  ["a cluster", clusterHost],
])("on %s, a checkpoint that another run wrote over is not resumed from", async (_, openHost) => {
  const [[run], out, host] = [await makeRuns(project()), folder({ "the last/w.pt": "A" }), openHost()];
  const point = () => resumePoint(run, { home: async ({ dir }) => ({ host, dir }) }, { attempt: 1 });
  const saved = { step: 5, name: "the last", path: join(out, "the last"), files: { "w.pt": 1 } };
  utimesSync(join(saved.path, "w.pt"), 1000.5, 1000.5);
  expect(await host.modifiedTimes([join(out, "gone"), join(saved.path, "w.pt")])).toEqual([undefined, 1000.5]);
  report(run, { ...saved, modified: 1000 });
  expect((await point()).origin).toBe("step 5");
  writeFiles(saved.path, { "w.pt": "B" });
  await expect(point()).rejects.toThrow("another run may have written over it");
  // Earlier versions did not record the time.
  report(run, saved);
  expect((await point()).origin).toBe("step 5");
});

test("verify fails for a reported checkpoint that is damaged, and not for one that was pruned", async () => {
  const dir = project();
  const [run] = await makeRuns(dir);
  report(run, ...[1, 2].map((step) => ({ step, name: `${step}.pt`, files: { [`${step}.pt`]: 7 } })));
  run.setExit(0, { code: 0, time: 0, cause: "exited" });
  writeFiles(run.dir, { "checkpoints/1.pt": "weights", "checkpoints/2.pt": "weights" });
  rmSync(run.path("checkpoints/1.pt"));
  expect(await recipe(dir, ["verify", run.id])).toMatchObject({ exitCode: 0 });
  writeFiles(run.dir, { "checkpoints/2.pt": "" });
  const { exitCode, stdout } = await recipe(dir, ["verify", run.id]);
  expect([exitCode, stdout]).toEqual([1, expect.stringContaining("2.pt: it is not as it was saved")]);
}, 60_000);
