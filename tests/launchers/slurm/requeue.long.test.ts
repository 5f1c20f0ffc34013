import { readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test, vi } from "vitest";
import { useCluster } from "../../support/cluster.ts";
import { project, readJson, slowly, standIns, steps } from "./project.ts";

vi.setConfig({ maxConcurrency: 10 });

// A job of the default partition that wants a node's GPUs preempts the one that holds them.
const cluster = useCluster({
  slurmConf: [
    "PreemptType=preempt/partition_prio",
    "PreemptMode=REQUEUE",
    "PartitionName=low Nodes=node1 PriorityTier=0",
    "PartitionName=graceful Nodes=node2 PriorityTier=0 GraceTime=60",
    "KillWait=30",
  ],
});

describe.concurrent("a job that must stop", () => {
  test.each([
    ["handles", "failed", "signal.signal(signal.SIGUSR1, lambda *_: sys.exit(0))"],
    ["ignores", "succeeded", ""],
  ])("a script that %s the warning and then exits 0 has %s", async (_, state, handler) => {
    const script = `import os, pathlib, signal, sys, time
${handler}
run = pathlib.Path(os.environ["RECIPE_RUN_DIR"])
(run / "ready").touch()
while not (run / "go").exists(): time.sleep(0.1)`;
    const recipe = `import { defineRecipe, pythonScript } from "recipe-run";
      export default defineRecipe({ task: pythonScript("own.py"), config: {} });`;
    const setup = standIns({ scancel: '/usr/bin/scancel "$@"; : >"$RECIPE_RUN_DIR/warned"' });
    const run = await project(cluster, { setup }, { "own.py": script, "recipes/own.ts": recipe }).submit("own");
    await run.reached("ready");
    await run.warn();
    await run.reached("warned");
    if (!handler) run.release();
    expect(await run.ended()).toMatchObject({ state, message: expect.stringMatching(handler ? /Exit 75/ : /code 0/) });
  });

  test("a command that asked for the warning, and exits 0 on it, has not succeeded", async () => {
    const line = "trap 'exit 0' USR2; touch $RECIPE_RUN_DIR/ready; while :; do sleep 0.2; done";
    const run = await project(cluster).submit("shell", [`line="${line}"`, "launcher.signal=USR2"]);
    await run.reached("ready");
    await run.warn();
    expect(await run.ended()).toMatchObject({ state: "failed", message: expect.stringContaining("Exit 75") });
  });

  test.each([
    ["low", "node1"],
    ["graceful", "node2"],
  ])("preemption in the partition %s saves, requeues and resumes", async (partition, node) => {
    const run = await project(cluster, { partition }).submit("job", ["hold_at=1", "launcher.gpus_per_node=2"]);
    await Promise.all([0, 1].map((rank) => run.reached(`attempts/0/holding-${rank}`)));
    await cluster.asUser(`sbatch -w ${node} --gpus-per-node=2 -o /dev/null --wrap true`);
    expect(await run.ended()).toMatchObject({ state: "succeeded" });
    expect([steps(run, 0), steps(run, 1)]).toEqual([[1], [2, 3]]);
    expect(readJson(join(run.dir, "attempts/0/exit.json"))).toMatchObject({ code: 75, cause: "preempted" });
  });

  test("a rank that has saved does not get the others killed, and the wait shows as pending", async () => {
    const run = await project(cluster).submit("job", ["hold_at=1", "slow_saver=1", "launcher.nodes=2"]);
    await Promise.all([0, 1].map((rank) => run.reached(`attempts/0/holding-${rank}`)));
    await cluster.asUser(`scancel --batch --signal=TERM ${run.jobId()}`);
    await run.reached("attempts/0/ended/0.75");
    expect(await run.status()).toMatchObject({ state: "running" });
    run.release("go-save");
    await slowly(async () => (await run.slurm("T")) === "PENDING");
    await cluster.asUser(`scontrol hold ${run.jobId()}`);
    expect(await run.status()).toMatchObject({ state: "pending", message: expect.stringContaining("was requeued") });
    expect(readFileSync(run.remote("saved-1"), "utf8")).toBe("1");
    await cluster.asUser(`scancel ${run.jobId()}`);
    expect(await run.ended()).toMatchObject({ state: "cancelled" });
  });

  test.each([
    ["TERM", "slow", "sleep 2"],
    ["TERM", "out of reach at first", '! mkdir "$RECIPE_RUN_DIR/asked-${0##*/}" 2>/dev/null'],
    ["USR1", "out of reach at first", '! mkdir "$RECIPE_RUN_DIR/asked-${0##*/}" 2>/dev/null'],
  ])("%s reaches the workers when the controller is %s", async (signal, _, obstacle) => {
    const hinder = (name) => `${obstacle} && exec /usr/bin/${name} "$@"`;
    const setup = standIns({
      scancel: hinder("scancel"),
      scontrol: `[ "$2" = hostnames ] && exec /usr/bin/scontrol "$@"; ${hinder("scontrol")}`,
    });
    const run = await project(cluster, { setup }).submit("job", ["hold_at=1", "launcher.max_requeues=0"]);
    await run.reached("attempts/0/holding-0");
    await cluster.asUser(`scancel --batch --signal=${signal} ${run.jobId()}`);
    await run.reached("attempts/0/exit.json");
    expect(readJson(run.remote("attempts/0/exit.json"))).toMatchObject({ code: 75, cause: "timeout" });
    expect(readFileSync(run.remote("saved-0"), "utf8")).toBe("1");
  });

  test("a cancellation during the save is never requeued", async () => {
    const run = await project(cluster).submit("job", ["hold_at=1", "slow_saver=0"]);
    await run.reached("attempts/0/holding-0");
    await run.warn();
    await run.reached("attempts/0/saving-0");
    await cluster.asUser(`scancel ${run.jobId()}`);
    run.release("go-save");
    expect(await run.left()).toBe("CANCELLED");
    expect(await run.status()).toMatchObject({ state: "cancelled" });
    expect(run.attempts()).toBe(1);
  });

  test.each([
    ["made no progress", ["hold_at=1", "hold_attempts=9"], 2],
    ["launcher.max_requeues is 0", ["hold_at=1", "launcher.max_requeues=0"], 1],
  ])("requeues end, with the message: %s", async (why, overrides, attempts) => {
    const run = await project(cluster).submit("job", overrides);
    for (let attempt = 0; attempt < attempts; attempt++) {
      await run.reached(`attempts/${attempt}/holding-0`);
      await run.warn();
    }
    expect(await run.ended()).toMatchObject({ state: "failed", message: expect.stringContaining(why) });
    expect(run.attempts()).toBe(attempts);
  });

  test("a job that loses its nodes during the setup lines runs again", async () => {
    const setup = ['[[ ! $SLURM_JOB_ID || $SLURM_RESTART_COUNT ]] || { : >"$RECIPE_RUN_DIR/in-setup"; sleep 600; }'];
    const run = await project(cluster, { setup }).submit("shell");
    await run.reached("in-setup");
    await cluster.asUser(`scontrol requeue ${run.jobId()}`);
    await run.reached("attempts/1/exit.json");
    expect(await run.ended()).toMatchObject({ state: "succeeded" });
  });

  test("exit 75 with no signal is a failure, and no time-out", async () => {
    const run = await project(cluster).submit("shell", ['line="exit 75"']);
    expect(await run.ended()).toMatchObject({ state: "failed", message: expect.stringContaining("with code 75") });
    expect(run.attempts()).toBe(1);
  });

  test("a requeue from outside starts a new attempt, but never runs a failed job again", async () => {
    const lab = project(cluster);
    const run = await lab.submit("job", ["hold_at=1"]);
    const failed = await lab.submit("job", ["exit_at=0"]);
    await Promise.all([run.reached("attempts/0/holding-0"), failed.left()]);
    await cluster.asUser(`scontrol requeue ${run.jobId()},${failed.jobId()}`);
    expect(await run.ended()).toMatchObject({ state: "succeeded", attempt: 1 });
    expect(await failed.ended()).toMatchObject({ state: "failed" });
    expect(failed.attempts()).toBe(1);
  });

  test("one task of an array is requeued alone", async () => {
    const lab = project(cluster);
    await lab.submit("job", ["-m", "hold_at=1", "text=a,b"]);
    const [first, last] = lab.runs();
    await Promise.all([first, last].map((run) => run.reached("attempts/0/holding-0")));
    await last.warn();
    expect(await last.ended()).toMatchObject({ state: "succeeded", attempt: 1 });
    first.release();
    expect(await first.ended()).toMatchObject({ state: "succeeded", attempt: 0 });
  });

  test("a crash is restarted in the same job up to launcher.max_restarts", async () => {
    const lab = project(cluster);
    const healed = await lab.submit("job", ["exit_at=1", "exit_attempts=2", "launcher.max_restarts=2"]);
    const hopeless = await lab.submit("job", ["exit_at=1", "launcher.max_restarts=1"]);
    expect(await healed.ended()).toMatchObject({ state: "succeeded", attempt: 2 });
    expect(await hopeless.ended()).toMatchObject({ state: "failed", attempt: 1 });
  });

  test.each([
    ["in the job", {}],
    ["by the follower", { node: false }],
  ])("a stall is ended %s, with Python's stack, and restarted", async (_, settings) => {
    const lab = project(cluster, settings);
    const args = ["hold_at=1", "launcher.stall_timeout=8", "launcher.max_restarts=1"];
    if (settings.node !== false) await (await lab.submit("job", args)).left();
    else await lab.run("job", args);
    const [run] = lab.runs();
    expect(await run.status()).toMatchObject({ state: "succeeded", attempt: 1 });
    expect(readJson(join(run.dir, "attempts/0/stop.json")).reason).toBe("stalled");
    expect(readFileSync(run.remote("attempts/0/logs/rank-0.log"), "utf8")).toContain("in wait_until");
  });
});
