import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, describe, expect, test, vi } from "vitest";
import { folder, until } from "../../support/cli.ts";
import { useCluster } from "../../support/cluster.ts";
import { flakyLink } from "../../support/flaky-link.mjs";
import { project, slowly, succeeds } from "./project.ts";

vi.setConfig({ maxConcurrency: 8 });

describe("on a cluster that soon forgets its jobs", () => {
  const cluster = useCluster({ slurmConf: ["MinJobAge=2"] });

  test.concurrent("a worker's exit 7 ends the other ranks, and stays a failure once Slurm has forgotten it", async () => {
    const line = "((RANK == 2)) && exit 7; sleep 600";
    const run = await project(cluster).submit("shell", [
      `line="${line}"`,
      "launcher.nodes=2",
      "launcher.nproc_per_node=2",
    ]);
    await run.forgotten();
    expect(await run.status()).toMatchObject({ state: "failed", message: "rank 2 exited with code 7" });
  });

  test.concurrent("a cancellation from outside is still one once Slurm has forgotten the job", async () => {
    const run = await project(cluster).submit("job", ["hold_at=1"]);
    await run.reached("attempts/0/holding-0");
    await cluster.asUser(`scancel ${run.jobId()}`);
    await run.forgotten();
    expect(await run.status()).toMatchObject({ state: "cancelled" });
  });

  test.concurrent("a pending job shows Slurm's reason, and is unknown if it vanishes without a word", async () => {
    const run = await project(cluster, { sbatch: { hold: true } }).submit("job");
    expect(await run.status()).toMatchObject({ state: "pending", message: `job ${run.jobId()}: JobHeldUser` });
    await cluster.asUser(`scancel ${run.jobId()}`);
    await run.forgotten();
    expect(await run.status()).toMatchObject({ state: "unknown" });
  });

  test.concurrent("cancel, resume, logs, runs, pull, rerun and clean work on a cluster's run", async () => {
    const lab = project(cluster);
    const run = await lab.submit("job", ["hold_at=2"]);
    await run.reached("attempts/0/holding-0");
    await succeeds(lab.cli(["cancel", run.id]));
    expect(await run.ended()).toMatchObject({ state: "cancelled", step: 2 });

    await succeeds(lab.cli(["resume", run.id]));
    expect((await lab.cli(["logs", run.id])).stdout).toMatch(/line 3$/);
    expect((await lab.cli(["logs", run.id, "--attempt", "0"])).stdout).toMatch(/line 2$/);
    expect((await lab.cli(["runs"])).stdout).toMatch(/succeeded.*lab/);

    await succeeds(lab.cli(["pull", run.id]));
    expect(readFileSync(join(run.dir, "attempts/1/logs/rank-0.log"), "utf8")).toBe("line 3\n");
    expect(existsSync(join(run.dir, "work"))).toBe(false);
    expect((await lab.cli(["pull", run.id, "*.py"])).stdout).toMatch(/^1 file /);
    expect(await lab.cli(["pull", run.id, "*.pt"])).toMatchObject({ exitCode: 2 });

    await succeeds(lab.cli(["rerun", run.id, "--detach"]));
    const again = lab.runs()[1];
    await again.reached("attempts/0/holding-0");
    await succeeds(lab.cli(["clean", "--older-than", "1s", "--yes"]));
    expect([existsSync(run.remote()), existsSync(again.remote())]).toEqual([false, true]);
    again.release();
    expect(await again.ended()).toMatchObject({ state: "succeeded" });
  });

  test.concurrent("Ctrl-C while following leaves the job running, and says how to come back", async () => {
    const lab = project(cluster);
    const following = lab.run("job", ["hold_at=1"]);
    const run = await until(() =>
      lab.runs().find(({ dir }) => existsSync(join(dir, "attempts/0/events/rank-0.jsonl"))),
    );
    following.kill("SIGINT");
    expect(await following).toMatchObject({
      exitCode: 130,
      stderr: expect.stringContaining(`recipe status ${run.id}`),
    });
    expect(await run.slurm("T")).toBe("RUNNING");
    run.release();
    await succeeds(lab.cli(["status", run.id, "--follow"]));
  });

  test.concurrent.each(["ssh2", "openssh"])(
    "over %s, a log goes on after cuts with no gap or repeat",
    async (transport) => {
      const link = await flakyLink(cluster.port());
      const lab = project(cluster, {
        ssh: { host: "cluster", transport, config: cluster.configWith({ Port: link.port }) },
      });
      const run = await lab.submit("job", ["steps=150", "pause=0.05", "hold_at=140"]);
      const following = lab.cli(["logs", run.id, "-f"]);
      await new Promise((resolve) => following.stdout.once("data", resolve));
      for (let cuts = 0; cuts < 3; cuts++) {
        const { connections } = link;
        link.cutAfter = link.sent + 15_000;
        await until(() => link.connections > connections);
      }
      run.release();
      const { stdout, stderr } = await following;
      link.close();
      expect(stdout.match(/line \d+/g)).toEqual(Array.from({ length: 150 }, (_, index) => `line ${index + 1}`));
      expect(stderr).toContain("Reconnecting");
      const events = "attempts/0/events/rank-0.jsonl";
      expect(readFileSync(join(run.dir, events), "utf8")).toBe(readFileSync(run.remote(events), "utf8"));
    },
  );

  test.concurrent("a user's callback ends the job unattended, with no save, restart or requeue", async () => {
    const run = await project(cluster).submit("job", ["loss=99", "hold_at=1", "launcher.max_restarts=3"]);
    expect(run.stderr).not.toContain("unguarded");
    await run.forgotten();
    expect(await run.status()).toMatchObject({ state: "failed", message: "lossBelow: the loss is 99", attempt: 0 });
    expect(existsSync(run.remote("saved-0"))).toBe(false);
  });

  test.concurrent("a callback that failed at the job's end stays failed for a client that may not run it", async () => {
    const lab = project(cluster);
    const run = await lab.submit("job", ["extra=result"]);
    await run.left();
    const { stdout } = await lab.cli(["status", run.id, "--json"], { env: { RECIPE_CACHE: folder() } });
    expect(JSON.parse(stdout)).toMatchObject({ state: "failed", message: "leavesFile: there is no result.txt" });
  });

  test.concurrent("without Node, the callback runs on the client, which ends the job", async () => {
    const lab = project(cluster, { node: false });
    const { exitCode, stdout, stderr } = await lab.run("job", ["loss=99", "hold_at=1"]);
    expect(stderr).toContain("The job runs unguarded");
    expect(stdout + stderr).toContain("the loss is 99");
    expect(exitCode).toBe(1);
    await lab.runs()[0].left();
    expect(existsSync(lab.runs()[0].remote("saved-0"))).toBe(false);
  });

  test.concurrent("without Node, status judges a run that nobody followed, and reads its files over SSH", async () => {
    const lab = project(cluster, { node: false });
    const failure = { state: "failed", message: "leavesFile: there is no result.txt" };
    expect(await (await lab.submit("job", ["extra=result"])).ended()).toMatchObject(failure);
    const run = await lab.submit("job", ["extra=result", "hold_at=1"]);
    run.release("result.txt");
    run.release();
    expect(await run.ended()).toMatchObject({ state: "succeeded" });
  });

  test.concurrent("--after waits for its parent, and says when only the exit code will count", async () => {
    const lab = project(cluster, { node: false });
    const parent = await lab.submit("job", ["hold_at=1"]);
    const child = await lab.submit("job", ["--after", parent.id]);
    expect(child.stderr).toContain("only its exit code will count");
    expect(await child.status()).toMatchObject({ state: "pending", message: expect.stringContaining("Dependency") });
    parent.release();
    expect(await child.ended()).toMatchObject({ state: "succeeded" });
  });

  test.concurrent("--after never starts when a callback fails the parent, also once Slurm has forgotten it", async () => {
    const lab = project(cluster);
    const parent = await lab.submit("job", ["extra=result", "hold_at=1"]);
    const child = await lab.submit("job", ["--after", parent.id]);
    const orphan = await lab.submit("job", ["--after", parent.id]);
    expect(child.stderr).not.toContain("only its exit code");
    // As Slurm does with a dependency on a job that it no longer knows.
    await cluster.asUser(`scontrol uhold ${orphan.jobId()}; scontrol update job ${orphan.jobId()} Dependency=`);
    parent.release();
    await Promise.all([parent.forgotten(), child.forgotten()]);
    await cluster.asUser(`scontrol release ${orphan.jobId()}`);

    expect(await orphan.ended()).toMatchObject({ state: "cancelled", message: expect.stringContaining(parent.id) });
    expect(await child.status()).toMatchObject({ state: "cancelled", message: expect.stringContaining(parent.id) });
    for (const run of [child, orphan]) expect(existsSync(run.remote("attempts/0/seen-0.json"))).toBe(false);
    expect((await lab.run("job", ["--after", parent.id])).exitCode).not.toBe(0);
    expect(lab.runs()).toHaveLength(3);
  });

  test.concurrent("pull brings a program's own checkpoint again after it was overwritten", async () => {
    const lab = project(cluster);
    await succeeds(lab.run("shell", ['line="cd $RECIPE_RUN_DIR; mkdir checkpoints; echo one >checkpoints/last.pt"']));
    const [run] = lab.runs();
    await succeeds(lab.cli(["pull", run.id, "checkpoints"]));
    writeFileSync(run.remote("checkpoints/last.pt"), "two\n");
    await succeeds(lab.cli(["pull", run.id, "checkpoints"]));
    expect(readFileSync(join(run.dir, "checkpoints/last.pt"), "utf8")).toBe("two\n");
  });

  test.concurrent("a setup line that exits is still a failure once Slurm has forgotten the job", async () => {
    const run = await project(cluster, { setup: ['test -z "$SLURM_JOB_ID" || exit 0'] }).submit("shell");
    await run.forgotten();
    expect(await run.status()).toMatchObject({ state: "failed", message: expect.stringContaining("ended early") });
  });

  test.concurrent("a setup line that fails only in the job is reported with Slurm's log", async () => {
    const lab = project(cluster, { setup: ['test -z "$SLURM_JOB_ID" || ls /no/such/module'] });
    const { exitCode, stdout, stderr } = await lab.run("job");
    expect(exitCode).toBe(1);
    expect(stdout + stderr).toMatch(/a setup line failed[\s\S]*\/no\/such\/module/);
  });
});

describe("on a cluster with accounting", () => {
  const cluster = useCluster({ accounting: true, slurmConf: ["MinJobAge=2", "AccountingStorageEnforce=limits"] });
  beforeAll(() => cluster.asRoot("sacctmgr -i modify user tester set MaxSubmitJobs=5 MaxWall=2:00:00"));

  test.concurrent.each([
    [["-m", "steps=range(6)"], "AssocMaxSubmitJobLimit"],
    [["launcher.time=3h"], "your account allows at most 02:00:00"],
  ])("the pre-flight refuses %j for the user's own limits", async (args, reason) => {
    const lab = project(cluster);
    expect(await lab.run("job", [...args, "--detach"])).toMatchObject({
      exitCode: 2,
      stderr: expect.stringContaining(reason),
    });
    expect(lab.runs()).toEqual([]);
  });

  test("sacct speaks for forgotten jobs that left no exit record", async () => {
    const lab = project(cluster);
    const killed = await lab.submit("job", ["hold_at=1"]);
    await killed.reached("attempts/0/holding-0");
    // The supervisor dies of KILL without a word. Slurm would count a KILL of the whole job as a cancellation.
    await cluster.asUser(`pkill -KILL -f 'dist/job[.]mjs.*${killed.id}'`);
    const { jobId } = await lab.submit("job", ["-m", "text=a,b", "+launcher.sbatch.hold=true"]);
    await cluster.asUser(`scancel ${jobId().split("_")[0]}`);
    await Promise.all(lab.runs().map((run) => run.forgotten()));
    expect(existsSync(killed.remote("attempts/0/exit.json"))).toBe(false);
    const states = () => Promise.all(lab.runs().map(async (run) => (await run.status()).state));
    await slowly(async () => !(await states()).includes("unknown"));
    expect(await states()).toEqual(["failed", "cancelled", "cancelled"]);
  });

  test("while Slurm does not answer, a job with a heartbeat is running, and one without is unknown", async () => {
    const run = await project(cluster, { node: false }).submit("job", ["hold_at=1"]);
    const supervised = await project(cluster).submit("job", ["hold_at=1"]);
    await Promise.all([run, supervised].map((each) => each.reached("attempts/0/holding-0")));
    await cluster.asUser(`sed 's/^SlurmctldHost=.*/&\\nMessageTimeout=1/' /etc/slurm/slurm.conf >hasty.conf
      echo 'export SLURM_CONF=~/hasty.conf' >.bash_profile`);
    const controller = await cluster.asRoot("pgrep -xo slurmctld");
    await cluster.asRoot(`kill -STOP ${controller}`);
    const [during, beating] = await Promise.all([run.status(), supervised.status()]);
    await cluster.asRoot(`kill -CONT ${controller}`);
    await cluster.asUser("rm .bash_profile");
    expect(during).toMatchObject({ state: "unknown", message: expect.stringContaining("Slurm does not answer") });
    expect(beating).toMatchObject({ state: "running", message: expect.stringContaining("Slurm does not answer") });
    supervised.release();
    run.release();
    expect(await run.ended()).toMatchObject({ state: "succeeded" });
  });
});
