// Each GpuQueue here stands for one launch. launches.long.test.ts has them in processes of their own.
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, readdirSync, statSync, symlinkSync, utimesSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterEach, beforeEach, expect, onTestFinished, test, vi } from "vitest";
import { makeQueueDir, newTicket, readQueue } from "../../../launchers/process/queue/entries.ts";
import { ComputingPrograms } from "../../../launchers/process/queue/other-programs.ts";
import { GpuQueue } from "../../../launchers/process/queue/queue.ts";
import { identify, processState, thisProcess } from "../../../src/base/process-identity.ts";
import { folder, until } from "../../support/cli.ts";
import { gpuUuid, pretendGpus } from "../../support/gpus.ts";

let [dir, machine] = [];
beforeEach(() => {
  const bin = folder();
  [dir, machine] = [join(bin, "queue"), pretendGpus(bin, 4)];
  vi.stubEnv("RECIPE_QUEUE_DIR", dir);
  vi.stubEnv("PATH", `${bin}:${process.env.PATH}`);
  makeQueueDir();
});
afterEach(() => vi.unstubAllEnvs());

const gpusAt = (indices) => indices.map((index) => ({ id: gpuUuid(index), name: String(index) }));

function launch({ respectsOthers = false } = {}) {
  const queue = new GpuQueue(respectsOthers);
  const tickets = [];
  onTestFinished(async () => {
    for (const ticket of tickets) ticket.withdraw();
    await Promise.all(tickets.map(({ hold }) => hold));
    queue.close();
  });
  return (run, { count = 1, share = 1, among = [0, 1, 2, 3], isShared = true } = {}) => {
    let [isWithdrawn, looks] = [false, 0];
    const isOver = () => ++looks > 0 && isWithdrawn;
    const hold = queue.take({ run, count, share, gpus: gpusAt(among), isShared, isWithdrawn: isOver });
    tickets.push({
      hold,
      gpus: async () => (await hold).gpus.join(),
      release: async () => (await hold).release(),
      withdraw: () => (isWithdrawn = true),
      /** Resolves once it has looked at the queue afresh, and has found that it must go on waiting. */
      waits() {
        const before = looks;
        const served = hold.then(({ gpus }) => Promise.reject(new Error(`${run} got GPU ${gpus}`)));
        return Promise.race([served, until(() => looks > before + 1)]);
      },
    });
    return tickets.at(-1);
  };
}
const take = (run, { respectsOthers, ...request } = {}) => launch({ respectsOthers })(run, request);

function entry(more = {}) {
  const holder = { run: "theirs", user: "ada", supervisor: thisProcess(), state: "holding" };
  return JSON.stringify({ ...holder, count: 4, share: 1, gpus: gpusAt([0, 1, 2, 3]), ...more });
}

function plant(text) {
  const file = join(dir, newTicket());
  writeFileSync(file, text);
  return file;
}

function bystander() {
  const child = spawn("sleep", ["600"], { detached: true });
  onTestFinished(() => void child.kill("SIGKILL"));
  return { child, identity: identify(child.pid), kill: () => child.kill("SIGKILL") && once(child, "exit") };
}

test("runs are served as they came, and small ones do not pass a large one", async () => {
  const first = take("first", { count: 3 });
  await first.hold;
  const [large, small] = [take("large", { count: 4 }), take("small")];
  await small.waits();
  await first.release();
  expect(await large.gpus()).toBe("0,1,2,3");
  await small.waits();
  await large.release();
  expect(await small.gpus()).toBe("0");
  await small.release();
  expect(readdirSync(dir)).toEqual([]);
});

test("a sweep's points keep their place ahead of a later launch", async () => {
  const sweep = launch();
  const points = [0, 1, 2, 3].map((index) => sweep(`point-${index}`));
  await points[0].hold;
  const later = take("later");
  expect(await Promise.all(points.map((point) => point.gpus()))).toEqual(["0", "1", "2", "3"]);
  await later.waits();
});

test("a run passes those that wait for other GPUs, and one that is withdrawn", async () => {
  await take("holder", { among: [0] }).hold;
  const [narrow, large] = [take("narrow", { among: [0] }), take("large", { count: 4 })];
  const small = take("small");
  await small.waits();
  large.withdraw();
  expect([await large.hold, await small.gpus()]).toEqual([undefined, "1"]);
  await narrow.waits();
});

test("shares fill one GPU before the next, also when they are asked for at once", async () => {
  const tenths = Array.from({ length: 11 }, (_, index) => take(`tenth-${index}`, { share: 0.1 }));
  expect(await Promise.all(tenths.map((tenth) => tenth.gpus()))).toEqual([..."00000000001"]);
  expect(await take("whole", { count: 2 }).gpus()).toBe("2,3");
  await take("too large", { share: 0.95 }).waits();
});

test.each(["holding", "waiting"])("a run steps back for one that it finds %s at the last moment", async (state) => {
  const earlier = join(dir, newTicket());
  // This is asked after the last look at the queue before the GPUs are taken.
  const asking = vi.spyOn(ComputingPrograms.prototype, "gpus").mockImplementation(async (since) => {
    if (since !== undefined) writeFileSync(earlier, entry({ state }));
    return new Set();
  });
  onTestFinished(() => asking.mockRestore());
  await take("next").waits();
  expect(readQueue().map((each) => each.state)).toEqual([state, "waiting"]);
});

test("a run outside the queue neither waits nor is seen", async () => {
  plant(entry());
  expect(await take("rude", { isShared: false }).gpus()).toBe("0");
  expect(readQueue().map(({ run }) => run)).toEqual(["theirs"]);
});

test("GPUs on which other programs compute are chosen last", async () => {
  machine.computeOn([0, 2]);
  expect([await take("a", { count: 2 }).gpus(), await take("b").gpus()]).toEqual(["1,3", "0"]);
});

test("under respect_others they are waited for, and later runs pass meanwhile", async () => {
  const program = bystander();
  machine.computeOn([0], program.child.pid);
  const large = take("large", { count: 4, respectsOthers: true });
  const small = take("small", { respectsOthers: true });
  expect(await small.gpus()).toBe("1");
  await small.release();
  await large.waits();
  machine.computeOn([]);
  await program.kill();
  expect(await large.gpus()).toBe("0,1,2,3");
});

test("a program that starts while a run waits is seen before its GPU is taken", async () => {
  const holder = take("holder", { among: [1] });
  await holder.hold;
  machine.computeOn([0]);
  const polite = take("polite", { among: [0, 1], respectsOthers: true });
  await polite.waits();
  machine.computeOn([0, 1]);
  await holder.release();
  await polite.waits();
});

test("a dead supervisor's GPUs are free once its workers are dead too", async () => {
  const [supervisor, worker] = [bystander(), bystander()];
  const file = plant(entry({ supervisor: supervisor.identity, workers: [worker.identity] }));
  const next = take("next");
  await supervisor.kill();
  await next.waits();
  await worker.kill();
  expect([await next.gpus(), existsSync(file)]).toEqual(["0", false]);
});

test("an entry from before a reboot counts for nothing, although a process has its id again", async () => {
  const supervisor = { ...thisProcess(), boot: "an earlier boot" };
  for (const state of ["holding", "waiting"]) plant(entry({ supervisor, state }));
  expect(await take("next", { count: 4 }).gpus()).toBe("0,1,2,3");
  expect(readdirSync(dir)).toHaveLength(1);
});

test("an entry from another container counts for as long as it is touched", async () => {
  const file = plant(entry({ supervisor: { ...thisProcess(), namespace: "pid:[1]" } }));
  const next = take("next");
  await next.waits();
  utimesSync(file, 0, 0);
  expect(await next.gpus()).toBe("0");
});

test("a suspended supervisor keeps what it holds, and holds up nobody while it waits", async () => {
  const { child, identity: supervisor } = bystander();
  plant(entry({ supervisor, count: 1, gpus: gpusAt([0]) }));
  plant(entry({ supervisor, state: "waiting" }));
  child.kill("SIGSTOP");
  expect(await take("next").gpus()).toBe("1");
});

test("malformed entries, links and named pipes are ignored, and no process that they name is signalled", async () => {
  const { child, identity } = bystander();
  const theirs = (more) => entry({ supervisor: identity, workers: [identity], ...more });
  const faults = [{ share: 2 }, { count: "4" }, { state: "held" }, { gpus: null }, { run: "\u001b[2J" }];
  const texts = ["", "{", "null", "[]", theirs({ padding: "x".repeat(1 << 18) }), ...faults.map(theirs)];
  for (const text of texts) plant(text);
  const elsewhere = folder({ entry: theirs() });
  symlinkSync(join(elsewhere, "entry"), join(dir, newTicket()));
  execFileSync("mkfifo", [join(dir, newTicket())]);
  mkdirSync(join(dir, newTicket()));
  writeFileSync(join(dir, "notes.json"), theirs());
  // This one is well formed, and is cleared away as dead.
  plant(theirs({ supervisor: { ...identity, boot: "an earlier boot" } }));

  expect(await take("next", { count: 4 }).gpus()).toBe("0,1,2,3");
  expect(readQueue().map(({ run }) => run)).toEqual(["next"]);
  expect([processState(identity), child.signalCode, readdirSync(elsewhere)]).toEqual(["running", null, ["entry"]]);
});

test("whatever the umask, every user may add entries and read them, and none may remove another's", async () => {
  vi.stubEnv("RECIPE_QUEUE_DIR", `${dir}-new`);
  const umask = process.umask(0o077);
  await take("private").hold.finally(() => process.umask(umask));
  const paths = [`${dir}-new`, join(`${dir}-new`, readdirSync(`${dir}-new`)[0])];
  expect(paths.map((path) => statSync(path).mode & 0o7777)).toEqual([0o1777, 0o644]);
});

test.each([
  ["a link", (path) => symlinkSync(dir, path) ?? path],
  ["a file", (path) => writeFileSync(path, "") ?? path],
  ["a path under a file", (path) => writeFileSync(path, "") ?? join(path, "queue")],
  ["a path under no folder", (path) => join(path, "queue")],
])("%s is refused as the queue's folder, and reads as an empty queue", (_, make) => {
  plant(entry());
  vi.stubEnv("RECIPE_QUEUE_DIR", make(`${dir}-bad`));
  expect(makeQueueDir).toThrow(/is not a folder and could not be made.*RECIPE_QUEUE_DIR.*--no-queue/);
  expect(readQueue()).toEqual([]);
});
