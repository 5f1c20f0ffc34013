import { expect, test } from "vitest";
import { folder, until } from "../../support/cli.ts";
import { living } from "../../support/runs.ts";
import { exec, execShell, read, untilWritten } from "./support.ts";

// Notes each signal. On the one named in argv, rank 0 fails at once, and rank 1 ends only when told to.
const RECORDER = `
import os, signal, sys, time
rank = os.environ["RANK"]
def note(number, _):
    with open(f"got-{rank}", "a") as file: print(signal.Signals(number).name, file=file)
    if rank == "0" and signal.Signals(number).name in sys.argv: os._exit(9)
for name in "INT TERM HUP USR1 USR2".split(): signal.signal(getattr(signal, "SIG" + name), note)
with open(f"pid-{rank}", "w") as file: print(os.getpid(), file=file)
while not os.path.exists("finish"): time.sleep(0.02)
`;

async function recorders(flags = [], args = []) {
  const dir = folder({ "recorder.py": RECORDER });
  const launcher = exec(dir, ["--nproc-per-node=2", ...flags, "recorder.py", ...args]);
  await untilWritten(dir, "pid-0", "pid-1");
  return { dir, launcher, finish: () => execShell(dir, "", "touch finish") };
}

test.each(["SIGINT", "SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2"])(
  "%s reaches every rank once, and a rank that ends on it neither cuts the others short nor restarts them",
  async (signal) => {
    const { dir, launcher, finish } = await recorders(["--max-restarts=3"], [signal]);
    process.kill(launcher.pid, signal);
    await untilWritten(dir, "got-0", "got-1");
    await finish();
    expect((await launcher).exitCode).toBe(9);
    expect([read(dir, "got-0"), read(dir, "got-1")]).toEqual([`${signal}\n`, `${signal}\n`]);
  },
);

test("USR1 does not end the job, and may come again", async () => {
  const { dir, launcher, finish } = await recorders(["--grace=0"]);
  for (const expected of ["SIGUSR1\n", "SIGUSR1\nSIGUSR1\n"]) {
    process.kill(launcher.pid, "SIGUSR1");
    await until(() => read(dir, "got-0") === expected && read(dir, "got-1") === expected);
  }
  await finish();
  expect((await launcher).exitCode).toBe(0);
});

test("workers that outstay the grace are killed", async () => {
  const { launcher } = await recorders(["--shutdown_timeout=0.2"]);
  process.kill(launcher.pid, "SIGTERM");
  expect((await launcher).exitCode).toBe(137);
});

test("a second Ctrl-C kills", async () => {
  const { dir, launcher } = await recorders(["--grace=1h"]);
  process.kill(launcher.pid, "SIGINT");
  await untilWritten(dir, "got-0");
  process.kill(launcher.pid, "SIGINT");
  expect((await launcher).exitCode).toBe(130);
});

test("no worker outlives a launcher that is killed", async () => {
  const { dir, launcher } = await recorders();
  const pids = [0, 1].map((rank) => Number(read(dir, `pid-${rank}`)));
  expect(await living(pids)).toHaveLength(2);
  process.kill(launcher.pid, "SIGKILL");
  await expect.poll(() => living(pids)).toEqual([]);
});

test("a daemon that holds a worker's pipe does not hold up the launcher", async () => {
  const daemon = `
import os, time
if os.fork() == 0:
    os.setsid()
    open("detached", "w").close()
    while os.path.exists("daemon.py"): time.sleep(0.1)
else:
    while not os.path.exists("detached"): time.sleep(0.02)
    print("done")
`;
  const { stdout, exitCode } = await exec(folder({ "daemon.py": daemon }), ["-t3", "--log-dir=logs", "daemon.py"]);
  expect([stdout, exitCode]).toEqual(["[default0]:done", 0]);
});

test("a program that cannot be started is named, and not retried", async () => {
  const { exitCode, stderr } = await exec(folder(), ["--max-restarts=2", "--no-python", "./absent"]);
  expect([exitCode, stderr]).toEqual([127, "error: ./absent could not be started (ENOENT)"]);
});
