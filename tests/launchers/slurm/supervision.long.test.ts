import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, test, vi } from "vitest";
import { until } from "../../support/cli.ts";
import { useCluster } from "../../support/cluster.ts";
import { project, readJson, slowly, standIns, steps, succeeds } from "./project.ts";

vi.setConfig({ maxConcurrency: 8 });

const cluster = useCluster({
  slurmConf: [
    "PreemptType=preempt/partition_prio",
    "PreemptMode=REQUEUE",
    "PartitionName=low Nodes=node2 PriorityTier=0 GraceTime=60",
  ],
});
const exitOf = (run, attempt) => readJson(run.remote(`attempts/${attempt}/exit.json`));

describe.concurrent("a supervised job", () => {
  test.each([
    ["is killed by the requeue that it asked for", '/usr/bin/scontrol "$@"; sleep 1; exit 143'],
    ["times out once", 'mkdir "$RECIPE_RUN_DIR/refused" 2>/dev/null && exit 1; exec /usr/bin/scontrol "$@"'],
  ])("goes on although scontrol %s", async (_, requeue) => {
    const setup = standIns({ scontrol: `[ "$1" = requeue ] || exec /usr/bin/scontrol "$@"; ${requeue}` });
    const run = await project(cluster, { setup }).submit("job", ["hold_at=1"]);
    await run.reached("attempts/0/holding-0");
    await run.warn();
    expect(await run.ended()).toMatchObject({
      state: "succeeded",
      earlier_attempts: [{ message: "the job ran out of time" }],
    });
  });

  test("is requeued when it is preempted before its first step", async () => {
    const run = await project(cluster, { partition: "low" }).submit("job", ["hold_at=0", "launcher.gpus_per_node=2"]);
    await Promise.all([0, 1].map((rank) => run.reached(`attempts/0/holding-${rank}`)));
    await cluster.asUser("sbatch -w node2 --gpus-per-node=2 -o /dev/null --wrap true");
    expect(await run.ended()).toMatchObject({
      state: "succeeded",
      earlier_attempts: [{ message: "the job was preempted" }],
    });
  });

  test("asks for new allocations after a crash, and leaves a node that has failed first twice", async () => {
    // The first node that the job gets is a bad one.
    const line =
      "ln -s $SLURMD_NODENAME $RECIPE_RUN_DIR/bad; [[ $(readlink $RECIPE_RUN_DIR/bad) != $SLURMD_NODENAME ]]";
    const lab = project(cluster);
    const run = await lab.submit("shell", [`line="${line}"`, "launcher.max_retries=5"]);
    expect(await run.ended()).toMatchObject({ state: "succeeded" });
    expect(exitOf(run, 0)).toMatchObject({ code: 1, next: "retry", node: expect.stringMatching(/^node/) });
    expect(run.attempts()).toBeLessThanOrEqual(3);
  });

  test.each([
    ["a failed callback", "job", ["loss=99", "hold_at=1"], 1, "the loss is 99"],
    ["a program that is called wrongly", "shell", ['line="exit 2"'], 1, "would not fix that"],
    ["a crash that never gets further", "shell", ['line="exit 9"'], 3, "made no progress"],
  ])("does not keep retrying %s", async (_, recipe, args, most, message) => {
    const run = await project(cluster).submit(recipe, [...args, "launcher.max_retries=9"]);
    expect(await run.ended()).toMatchObject({ state: "failed", message: expect.stringContaining(message) });
    expect(run.attempts()).toBeLessThanOrEqual(most);
  });

  test("releases its nodes, and names the cause, when the disk fills", async () => {
    await cluster.asRoot("mkdir /run/small; mount -t tmpfs -o size=8m,mode=777 tmpfs /run/small");
    const lab = project(cluster, { dir: "/run/small/recipe" });
    const run = await lab.submit("job", ["steps=100000", "pause=0.002"]);
    await slowly(async () => (await run.status()).step > 0);
    await cluster.asRoot("cat /dev/zero >/run/small/filler 2>/dev/null; true");
    await run.left();
    expect(await run.status()).toMatchObject({ state: "failed", message: expect.stringMatching(/full|No space/) });
  });

  test("names a package or a snapshot that was purged while it waited, and resume sends them again", async () => {
    for (const [name, victim, message] of [
      ["a", "package/*/worker/recipe_worker/stopping.py", "stopping.py"],
      ["b", "package/*/dist/job.mjs", "job.mjs"],
      ["c", "code/*.tar", "code snapshot"],
    ]) {
      const lab = project(cluster, { dir: `~/purged-${name}` });
      const run = await lab.submit("shell", ["+launcher.sbatch.hold=true"]);
      await cluster.asUser(`rm purged-${name}/${victim}; scontrol release ${run.jobId()}`);
      expect(await run.ended()).toMatchObject({ state: "failed", message: expect.stringContaining(message) });
      await succeeds(lab.cli(["resume", run.id, "launcher.sbatch.hold=false"]));
    }
  });

  test.each([[{}], [{ node: false }]])("links the folders of code.shared, with the settings %j", async (settings) => {
    const lab = project(cluster, settings);
    const yaml = join(lab.dir, "recipe.yaml");
    writeFileSync(yaml, JSON.stringify({ ...readJson(yaml), code: { shared: ["mlruns"] } }));
    await succeeds(lab.run("shell", ["-m", 'line="touch mlruns/a","touch mlruns/b"']));
    expect((await succeeds(lab.run("shell", ['line="echo mlruns/*; touch stray"']))).stderr).toContain(
      "mlruns/a mlruns/b",
    );
    if (settings.node !== false) expect((await lab.runs()[2].status()).warnings.join()).toMatch(/1 new file .* stray/);
  });

  test("is not failed by zeros that NFS shows for a moment in its event file", async () => {
    const run = await project(cluster, { node: false }).submit("job", ["hold_at=2"]);
    await run.reached("attempts/0/holding-0");
    const file = run.remote("attempts/0/events/rank-0.jsonl");
    const whole = readFileSync(file);
    writeFileSync(file, Buffer.from(whole).fill(0, whole.length - 60, whole.length - 40), { flag: "r+" });
    expect(await run.status()).toMatchObject({ state: "running", step: 1 });
    writeFileSync(file, whole, { flag: "r+" });
    run.release();
    expect(await run.ended()).toMatchObject({ state: "succeeded", step: 3 });
  });

  test("that exec made is resumed with more time", async () => {
    const lab = project(cluster, {}, { "once.py": "import os, sys\nsys.exit(os.environ['RECIPE_ATTEMPT'] == '0')" });
    expect((await lab.cli(["exec", "--on", "lab", "-o", "launcher.time=10m", "once.py"])).exitCode).toBe(1);
    await succeeds(lab.cli(["resume", "latest", "launcher.time=3h"]));
    expect(await lab.runs()[0].slurm("l")).toBe("3:00:00");
  });

  test("is requeued on exit 75 without a supervisor too", async () => {
    const run = await project(cluster, { node: false }).submit("job", ["hold_at=1"]);
    await run.reached("attempts/0/holding-0");
    await run.warn();
    expect(await run.ended()).toMatchObject({ state: "succeeded", attempt: 1 });
    expect([steps(run, 0), steps(run, 1)]).toEqual([[1], [2, 3]]);
  });
});

describe("alone on the cluster", () => {
  test.each([1, 2])("a job on %i nodes goes on when one of them is lost", async (nodes) => {
    const run = await project(cluster).submit("job", ["hold_at=1", `launcher.nodes=${nodes}`]);
    await run.reached(`attempts/0/holding-${nodes - 1}`);
    const node = nodes === 1 ? await run.slurm("N") : "node2";
    await cluster.asRoot(`scontrol update nodename=${node} state=down reason=test`);
    await run.reached("attempts/0/exit.json");
    // The node may have come back by itself.
    await cluster.asRoot(`scontrol update nodename=${node} state=resume; true`);
    expect(await run.ended()).toMatchObject({
      state: "succeeded",
      earlier_attempts: [{ message: expect.stringMatching(`^the job lost (a node|${node})$`) }],
    });
  });

  test("a follower asks Slurm about its user's jobs only, and only once in 30 s while the job runs", async ({
    onTestFinished,
  }) => {
    await cluster.asUser(
      `mkdir -p bin; printf '#!/bin/sh\\necho "$*" >>~/asked; exec /usr/bin/squeue "$@"' >bin/squeue; chmod +x bin/squeue
      echo 'PATH=~/bin:$PATH; echo >>~/profiles' >.bash_profile`,
    );
    onTestFinished(() => cluster.asUser("rm .bash_profile"));
    const lab = project(cluster);
    const run = await lab.submit("job", ["hold_at=1"]);
    await run.reached("attempts/0/holding-0");
    await cluster.asUser("rm -f asked profiles");
    const began = performance.now();
    const following = lab.cli(["status", run.id, "--follow"]);
    await until(() => existsSync(join(run.dir, "attempts/0/events/rank-0.jsonl")));
    await sleep(10_000);
    run.release();
    await succeeds(following);
    const allowed = Math.ceil((performance.now() - began) / 30_000);
    const asked = (await cluster.asUser("cat asked")).split("\n");
    expect(asked.length).toBeLessThanOrEqual(allowed);
    expect(asked[0]).toContain("--user=tester");
    expect(Number(await cluster.asUser("wc -l <profiles"))).toBeLessThanOrEqual(allowed);
  });
});
