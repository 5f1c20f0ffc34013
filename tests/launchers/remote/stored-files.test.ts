// The cluster here is a folder of this machine, reached through the same scripts as a real one, without SSH.
import { chmodSync, existsSync, readdirSync, readFileSync, rmSync, statSync, symlinkSync, utimesSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { expect, test, vi } from "vitest";
import { LoginNode } from "../../../launchers/remote/login-node.ts";
import { packFiles } from "../../../launchers/remote/pack.ts";
import { runPath } from "../../../launchers/remote/paths.ts";
import { pull } from "../../../launchers/remote/pull.ts";
import { runFiles } from "../../../launchers/remote/run-files.ts";
import { remoteHost } from "../../../launchers/remote/ssh/host.ts";
import { codePath, packagePath } from "../../../launchers/remote/stored.ts";
import { unusedSnapshots, uploadCode } from "../../../launchers/remote/upload.ts";
import { clusterSchema } from "../../../schemas/cluster.ts";
import { packageDamage } from "../../../src/runs/code/package-check.ts";
import { makeRuns, project } from "../../runs/code/support.ts";
import { folder, writeFiles } from "../../support/cli.ts";

const read = (...path) => readFileSync(join(...path), "utf8");
const modeOf = (...path) => statSync(join(...path)).mode & 0o777;

async function setUp(source = project({ "a.py": "a" })) {
  const [[run], dir, notices] = [await makeRuns(source), join(folder(), "a cluster"), []];
  const dialog = { notice: (text) => notices.push(text), progress() {} };
  const login = new LoginNode("lab", clusterSchema.parse({ dir }), dialog);
  const home = { host: remoteHost(login.connection), dir: join(dir, runPath(run.record)) };
  return {
    ...{ run, dir, notices, login, home },
    code: join(dir, codePath(run.record.code_hash)),
    upload: (launches = []) => uploadCode(login, new Map([[run.record.code_hash, run.path("code.tar")]]), launches),
    pull: async (...globs) => (await pull(home, run, { globs }, dialog)).map(({ path }) => path).sort(),
  };
}

test("what a purge took or damaged is sent again, and an intact cluster costs one command", async () => {
  const { run, dir, code, upload, login } = await setUp();
  const sent = join(dir, packagePath());
  await upload();
  rmSync(join(sent, "worker/recipe_worker/__main__.py"));
  writeFiles(sent, { "package.json": "" });
  writeFiles(dir, { [codePath(run.record.code_hash)]: "cut short" });
  expect(packageDamage(sent)).toContain("files: package.json, worker/recipe_worker/__main__.py.");
  await upload();
  expect([packageDamage(sent), read(code)]).toEqual([undefined, read(run.path("code.tar"))]);

  writeFiles(sent, { SHA256SUMS: `${read(sent, "SHA256SUMS").split("\n")[0]}\n` });
  expect(packageDamage(sent)).toContain("SHA256SUMS");
  await upload();
  expect(packageDamage(sent)).toBeUndefined();
  const commands = vi.spyOn(login.connection, "run");
  await upload();
  expect(commands).toHaveBeenCalledOnce();
});

test("a damaged snapshot is not sent, and one with a private file stays private", async () => {
  const source = project({ token: "private" });
  chmodSync(join(source, "token"), 0o600);
  const { run, code, upload } = await setUp(source);
  await upload();
  expect(modeOf(code)).toBe(0o600);
  chmodSync(code, 0o644);
  await upload();
  expect(modeOf(code)).toBe(0o600);

  for (const file of [code, run.path("code.tar")]) rmSync(file);
  writeFiles(run.dir, { "code.tar": "damaged" });
  await expect(upload()).rejects.toThrow("is damaged");
  expect(existsSync(code)).toBe(false);
});

test("a resume sends the run's records and no pulled file, and only the events that the cluster has lost", async () => {
  const { run, dir, home, upload } = await setUp();
  const events = { "attempts/0/events/rank-0.jsonl": "mirrored", "attempts/0/events/rank-1.jsonl": "mirrored" };
  writeFiles(run.dir, { ...events, "latest.pt": "step 100", "attempts/1/plan.json": "", "attempts/1/resume.json": "" });
  writeFiles(home.dir, { "latest.pt": "step 900", "attempts/0/events/rank-1.jsonl": "original" });
  chmodSync(run.dir, 0o700);
  const launch = { run, attempt: 1 };
  await upload([launch]);
  await execa("tar", ["-xzmf", "-", "-C", dir], { input: await packFiles(runFiles(launch, "s")) });

  expect(["latest.pt", ...Object.keys(events)].map((path) => read(home.dir, path))).toEqual([
    "step 900",
    "mirrored",
    "original",
  ]);
  expect(readdirSync(home.dir).sort()).toEqual([
    "attempts",
    "config.yaml",
    "latest.pt",
    "plan.json",
    "run.backup.json",
    "run.json",
  ]);
  expect(readdirSync(join(home.dir, "attempts/1")).sort()).toEqual(["plan.json", "resume.json", "submission"]);
  expect(modeOf(home.dir)).toBe(0o700);
});

test("packed files keep long names and exact contents", async () => {
  const [dir, long] = [folder(), `${"deep/".repeat(60)}${"ü".repeat(100)}`];
  const files = [
    [long, "x".repeat(513)],
    ["empty", ""],
    ["block", "y".repeat(512)],
  ];
  await execa("tar", ["-xzmf", "-", "-C", dir], {
    input: await packFiles(files.map(([path, text]) => [path, Buffer.from(text)])),
  });
  expect(files.map(([path]) => [path, read(dir, path)])).toEqual(files);
});

test("pull brings no record, keeps permissions, and does not overwrite what was changed here", async () => {
  const { run, home, notices, pull } = await setUp();
  const records = ["run.backup.json", "callbacks-first.mjs", "attempts/0/heartbeat", "attempts/0/ended/0"];
  writeFiles(home.dir, Object.fromEntries([...records, "a", "b", "own/key"].map((path) => [path, "first"])));
  chmodSync(join(home.dir, "own"), 0o700);
  chmodSync(join(home.dir, "b"), 0o600);
  expect(await pull()).toEqual(["a", "b", "own/key"]);
  expect([modeOf(run.dir, "own"), modeOf(run.dir, "b")]).toEqual([0o700, 0o600]);

  writeFiles(run.dir, { a: "mine", c: "mine" });
  writeFiles(home.dir, { a: "second", b: "second", c: "second" });
  utimesSync(join(home.dir, "a"), 4e9, 4e9);
  for (const name of ["b", "c"]) utimesSync(join(home.dir, name), 1, 1);
  expect(await pull()).toEqual(["b", "own/key"]);
  expect(["a", "b", "c"].map((name) => read(run.dir, name))).toEqual(["mine", "second", "mine"]);
  expect(notices).toEqual([expect.stringMatching(/were kept: (a, c|c, a)\./)]);
});

test("a listing that fails is an error, and a folder that is gone is empty", async () => {
  const { dir, code, home, login, upload } = await setUp();
  await upload();
  utimesSync(code, 1, 1);
  expect((await unusedSnapshots(login)).map(({ path }) => path)).toEqual([code]);
  expect([await home.host.list(home.dir), await home.host.measure([home.dir])]).toEqual([[], []]);
  expect(await home.host.measure([code, home.dir])).toMatchObject([{ links: 1, size: statSync(code).size }]);

  // Unlike a missing permission, a loop stops root too.
  writeFiles(dir, { "runs/notes": "" });
  symlinkSync("loop", join(dir, "runs/loop"));
  await expect(unusedSnapshots(login)).rejects.toThrow("which snapshots are in use");
  await expect(home.host.list(join(dir, "runs/loop"))).rejects.toThrow("symbolic links");
});
