import { existsSync, linkSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { execaSync } from "execa";
import { expect, test } from "vitest";
import { cleanRuns } from "../../../src/api/clean.ts";
import { localHost } from "../../../src/base/local-host.ts";
import { thisProcess } from "../../../src/base/process-identity.ts";
import { findProject } from "../../../src/project/project.ts";
import { openWorkspace } from "../../../src/project/settings.ts";
import { removalOfRun } from "../../../src/runs/store/clean.ts";
import { folder, writeFiles } from "../../support/cli.ts";
import { makeRuns, project } from "../code/support.ts";

async function endedRuns(dir, options = {}) {
  const runs = await makeRuns(dir, options);
  for (const run of runs) run.setExit(0, { code: 1, time: 0, cause: "exited" });
  return runs;
}

async function clean(dir, request, meanwhile = () => {}) {
  const notices = [];
  const dialog = { notice: (text) => notices.push(text), progress() {} };
  const session = { workspace: await openWorkspace(findProject(dir)), dialog, access: {} };
  const result = await cleanRuns(session, { names: [], ...request }, async () => {
    await meanwhile();
    return true;
  });
  return { ...result, notices };
}

test("a file counts as freed only when its last hard link goes, and never through a symbolic link", async () => {
  const MB = 1e6;
  const dir = project({ "big.bin": "x".repeat(MB) });
  const [first, second] = await endedRuns(dir, { points: 2 });
  writeFiles(first.dir, { "checkpoints/kept": "x".repeat(4 * MB) });
  linkSync(first.path("checkpoints/kept"), join(folder(), "kept"));
  symlinkSync(join(dir, "big.bin"), first.path("link"));
  const freed = async ({ id }) => Math.floor((await clean(dir, { names: [id, id] })).freed / MB);
  expect([await freed(first), await freed(second)]).toEqual([0, 1]);
  expect(readdirSync(join(dir, "runs/r"))).toEqual([]);
});

test("a run that is resumed while the question is open stays, with its snapshot, and nothing counts as freed", async () => {
  const dir = project();
  const [run] = await endedRuns(dir);
  const result = await clean(dir, { names: [run.id] }, () => run.addAttempt(1, run.plan(), { allowChanges: false }));
  expect(result).toEqual({
    freed: 0,
    failed: false,
    notices: [expect.stringContaining("resumed meanwhile"), expect.stringContaining("a run needs it")],
  });
  expect([existsSync(run.path("cleaning")), readdirSync(join(dir, "runs/.code")).length]).toEqual([false, 1]);
});

test("the marker is there before the cluster is asked, and a newer attempt there keeps the run", async () => {
  const [run] = await endedRuns(project());
  const there = folder({ "attempts/0/plan.json": "", "attempts/1/plan.json": "" });
  let marker = {};
  const list = (dir) => {
    marker = JSON.parse(readFileSync(run.path("cleaning"), "utf8"));
    return localHost.list(dir);
  };
  const launcher = { needsConnection: true, home: async () => ({ host: { ...localHost, list }, dir: there }) };
  await expect((await removalOfRun(run, 0, launcher)).carryOut()).rejects.toThrow("another copy");
  expect(marker).toEqual(thisProcess());
  expect([there, run.dir, run.path("cleaning")].map(existsSync)).toEqual([true, true, false]);
});

test("a half-cleaned run is cleaned again, but not while another process is at it", async () => {
  const dir = project();
  const [run] = await endedRuns(dir);
  await localHost.remove([run.path("code.tar"), run.path("config.yaml")]);
  writeFileSync(run.path("cleaning"), JSON.stringify(thisProcess()));
  expect((await clean(dir, { names: [run.id] })).notices[0]).toContain("another `recipe clean`");
  writeFileSync(run.path("cleaning"), "");
  await clean(dir, { names: [run.id] });
  expect(existsSync(run.dir)).toBe(false);
});

test("a run whose state is unknown goes only when it is named, with force", async () => {
  const dir = project();
  const [run] = await endedRuns(dir);
  for (const plan of [run.attemptPath(0, "plan.json"), run.path("plan.json")]) writeFileSync(plan, "{");
  expect((await clean(dir, { names: [run.id] })).notices.at(-1)).toContain(`recipe clean ${run.id} --force`);
  await expect(clean(dir, { state: ["unknown"], force: true })).rejects.toThrow("runs that you name");
  await clean(dir, { names: [run.id], force: true });
  expect(existsSync(run.dir)).toBe(false);
});

test("no snapshot is removed while a run cannot be read", async () => {
  const dir = project();
  const [run] = await endedRuns(dir);
  writeFileSync(run.path("run.json"), '{"format": 99}');
  expect((await clean(dir, {})).notices).toEqual([expect.stringContaining("a run that cannot be read")]);
  expect(readdirSync(join(dir, "runs/.code"))).toHaveLength(1);
});

test("a removal that fails midway counts only what went, and leaves a run that can be cleaned again", async (context) => {
  const dir = project();
  const [run] = await endedRuns(dir);
  writeFiles(run.dir, { "a.bin": "x".repeat(1000), "stuck/b.bin": "x".repeat(5000) });
  // A mount point is something that even root cannot remove.
  context.skip(execaSync("mount", ["-o", "bind,ro", run.path("stuck"), run.path("stuck")], { reject: false }).failed);
  const result = await clean(dir, { names: [run.id] }).finally(() => execaSync("umount", [run.path("stuck")]));
  expect(result).toMatchObject({ freed: 1000, failed: true });
  expect(result.notices[0]).toMatch(/^Could not remove .*stuck/);
  expect((await clean(dir, { names: [run.id] })).freed).toBeGreaterThan(5000);
  expect(existsSync(run.dir)).toBe(false);
});
