import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { until } from "../../support/cli.ts";
import { useCluster } from "../../support/cluster.ts";
import { events, project, readJson, steps, succeeds } from "./project.ts";

const cluster = useCluster({ slurmConf: ["KillWait=30"] });

describe.concurrent("a job that reaches its time limit", () => {
  test("tiny_llama on 2 x 2 ranks streams its progress, is requeued, and has the losses of a local run", async () => {
    const lab = project(cluster);
    const overrides = ["trainer.max_iter=30", "trainer.val_check_interval=15", "trainer.device=cpu"];
    const following = lab.run("tiny_llama", [...overrides, "launcher.nodes=2", "launcher.nproc_per_node=2"]);
    const run = await until(() => lab.runs().find(({ record }) => record().launcher.job?.id));
    const file = run.remote("attempts/0/events/rank-0.jsonl");
    await until(() => existsSync(file) && readFileSync(file, "utf8").includes("train_start"));
    await run.warn();
    await succeeds(lab.cli(["run", "tiny_llama", ...overrides, "launcher.nproc_per_node=4"]));
    expect((await succeeds(following)).stderr).toMatch(/step \d+\/30.*loss/);

    const { state, checks } = await run.status();
    expect(state).toBe("succeeded");
    expect(checks.map(({ result }) => result)).toEqual(["passed", "passed", "passed", "passed"]);
    const losses = (...lists) => lists.flat().flatMap(({ type, loss }) => (type === "step" ? [loss] : []));
    expect(steps(run, 1).length).toBeGreaterThan(0);
    expect(losses(events(run, 0), events(run, 1))).toEqual(losses(events(lab.runs()[1], 0)));

    const pull = async (which) =>
      JSON.parse((await succeeds(lab.cli(["pull", run.id, "--checkpoint", which, "--json"]))).stdout);
    const { files } = await pull("last");
    expect(files.filter(({ path }) => /step=29-.*-last\/weights\/.*\.distcp$/.test(path))).toHaveLength(8);
    for (const { path } of files)
      expect(readFileSync(join(run.dir, path)).equals(readFileSync(run.remote(path)))).toBe(true);
    expect((await pull("best")).files[0].path).toMatch(/step=29-consumed_samples=240\/weights/);
    await succeeds(lab.cli(["verify", run.id]));
  });

  test("TERM at the time limit is requeued, and a program with no handler outlives the warning", async () => {
    const line = `trap 'exit 75' TERM; ((RECIPE_ATTEMPT)) || while :; do sleep 1; done`;
    const run = await project(cluster).submit("shell", [`line="${line}"`, "launcher.time=1m"]);
    expect(await run.ended()).toMatchObject({ state: "succeeded" });
    expect(readJson(run.remote("attempts/0/exit.json"))).toMatchObject({ code: 75, cause: "timeout", next: "requeue" });
    expect(readFileSync(run.remote("slurm.log"), "utf8")).toContain("DUE TO TIME LIMIT");
  });

  test("a time-out is no success, even if the program then exits 0", async () => {
    const line = "trap 'exit 0' TERM; while :; do sleep 1; done";
    const run = await project(cluster).submit("shell", [`line="${line}"`, "launcher.time=1m"]);
    expect(await run.ended()).toMatchObject({ state: "failed", message: "the job ran out of time" });
    expect(run.attempts()).toBe(1);
  });

  test("Slurm's own warning before the time limit makes it save, requeue and resume, with its secret", async () => {
    const token = "s3cr3t 'token' $x";
    const args = ["extra=secret", "hold_at=2", "launcher.time=2m", "launcher.grace=60"];
    const run = await project(cluster).submit("job", args, { env: { TOKEN: token } });
    await run.reached("attempts/0/holding-0");
    const visible = await cluster.asUser(
      `ps -efww; scontrol -d show job ${run.jobId()}; scontrol write batch_script ${run.jobId()} -`,
    );
    expect(visible).toContain("recipe_worker");
    expect(visible + run.stderr).not.toContain("s3cr3t");

    expect(await run.ended()).toMatchObject({ state: "succeeded", step: 3 });
    expect([steps(run, 0), steps(run, 1)]).toEqual([[1, 2], [3]]);
    expect(events(run, 0).at(-1).reason).toBe("SIGUSR1");
    expect(readJson(run.remote("attempts/1/seen-0.json")).config.text).toBe(token);
    expect(await cluster.asUser("grep -rl s3cr3t recipe --exclude='seen-*'; true")).toBe("");
  });
});
