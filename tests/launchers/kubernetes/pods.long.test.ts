import { existsSync, readFileSync } from "node:fs";
import { describe, expect, test, vi } from "vitest";
import { until } from "../../support/cli.ts";
import { useKubernetes } from "../../support/kubernetes.ts";
import { events, project, slowly, steps, succeeds } from "../slurm/project.ts";

vi.setConfig({ maxConcurrency: 3 });

const cluster = useKubernetes();

const podsOf = (run, namespace = cluster) => namespace.list("pods", `-l=recipe/job=${run.record().launcher.job.name}`);
const isLive = ({ status }) => /Running|Pending/.test(status.phase);
const released = (run, namespace) => slowly(async () => !(await podsOf(run, namespace)).some(isLive));
const says = (run, pattern) => slowly(async () => pattern.test((await run.status()).message));

async function podOf(run, index) {
  const isIt = ({ metadata }) => metadata.labels["batch.kubernetes.io/job-completion-index"] === String(index);
  return (await podsOf(run)).filter(isLive).find(isIt);
}

describe.concurrent("a run of several pods", () => {
  test("of tiny_llama has the losses of a local run, with and without an eviction", async () => {
    const overrides = ["trainer.max_iter=30", "trainer.val_check_interval=15", "trainer.device=cpu"];
    const settings = [...overrides, "launcher.env.OMP_NUM_THREADS=1"];
    const lab = project(cluster);
    await succeeds(lab.cli(["run", "tiny_llama", ...settings, "launcher.nproc_per_node=2"]));
    await succeeds(lab.run("tiny_llama", [...settings, "launcher.nodes=2"]));

    const evicted = await lab.submit("tiny_llama", [...settings, "launcher.nodes=2"]);
    const { metadata } = await slowly(() => podOf(evicted, 1));
    const file = evicted.remote("attempts/0/events/rank-0.jsonl");
    // The workers are held still meanwhile, or they might finish before the eviction has reached them.
    await until(() => existsSync(file) && readFileSync(file, "utf8").includes('"step"'), "a step", 400);
    const signalWorkers = (name) => cluster.onNode(`pkill -${name} -f 'recipe_worker.*${evicted.id}/attempt[s]'`);
    await signalWorkers("STOP");
    await cluster.evict(metadata.name);
    await signalWorkers("CONT");
    await succeeds(lab.cli(["status", evicted.id, "--follow"]));

    const [local, unbroken] = lab.runs();
    const losses = (...lists) => lists.flat().flatMap(({ type, loss }) => (type === "step" ? [loss] : []));
    expect(losses(events(local, 0))).toHaveLength(30);
    expect(losses(events(unbroken, 0))).toEqual(losses(events(local, 0)));
    expect(steps(evicted, 1).length).toBeGreaterThan(0);
    expect(losses(events(evicted, 0), events(evicted, 1))).toEqual(losses(events(local, 0)));
    expect((await evicted.status()).earlier_attempts).toMatchObject([
      { message: expect.stringContaining("preempted") },
    ]);
  });

  test("is ended by one pod's crash, says which, and resumes", async () => {
    const lab = project(cluster, { mem: "300M" });
    const line =
      "line='((NODE_RANK == 0 || RECIPE_ATTEMPT)) || exec tail /dev/zero; ((RECIPE_ATTEMPT)) || sleep 600; exit'";
    const run = await lab.submit("shell", [line, "launcher.nodes=2"]);
    await run.reached("attempts/0/exit.json");
    await released(run);
    expect(await run.status()).toMatchObject({ state: "failed", message: expect.stringMatching(/rank 1 .*memory/) });
    await succeeds(lab.cli(["resume", run.id]));
  });
});

test.concurrent("under Kueue's label a run waits to be admitted, and saves and goes on if it is suspended", async () => {
  const run = await project(cluster, { queue: "research" }).submit("job", ["hold_at=2", "launcher.nodes=2"]);
  const { name } = run.record().launcher.job;
  const suspend = (value) => cluster.kubectl(["patch", "job", name, "-p", `{"spec": {"suspend": ${value}}}`]);
  const waiting = { state: "pending", message: "waiting to be admitted by the queue research" };
  expect(await run.status()).toMatchObject(waiting);
  await suspend(false);
  await run.reached("attempts/0/holding-1");
  await suspend(true);
  await released(run);
  expect(await run.status()).toMatchObject(waiting);
  await suspend(false);
  await run.reached("attempts/1/exit.json");
  expect(await run.status()).toMatchObject({ state: "succeeded" });
  expect(readFileSync(run.remote("attempts/1/logs/rank-1.log"), "utf8")).toBe("line 3\n");
});

test.concurrent("a run that fills the quota of pods can still be cancelled by force", async () => {
  const namespace = await cluster.namespace("full");
  const lab = project(namespace);
  const run = await lab.submit("job", ["hold_at=1"]);
  await run.reached("attempts/0/holding-0");
  const [access] = (await namespace.list("jobs"))
    .map(({ metadata }) => metadata.name)
    .filter((name) => /-access-/.test(name));
  await namespace.kubectl(["delete", "job", access, "--cascade=foreground"]);
  await namespace.limit({ pods: "1" });
  expect(await run.status()).toMatchObject({ state: "unknown", message: expect.stringContaining("has no room") });
  expect((await lab.cli(["cancel", run.id])).stderr).toContain("Add --force");
  await lab.cli(["cancel", run.id, "--force"]);
  expect(await slowly(async () => (await run.status()).state === "cancelled")).toBe(true);
});

describe.concurrent("a job that cannot start", () => {
  test("says that no node fits, holds nothing, and can be cancelled", async () => {
    const lab = project(cluster);
    const run = await lab.submit("job", ["launcher.gpus_per_node=9"]);
    await says(run, /no node fits: .*Insufficient nvidia.com\/gpu/);
    await succeeds(lab.cli(["cancel", run.id]));
    expect(await run.status()).toMatchObject({ state: "cancelled", message: "cancelled before it started" });
    await released(run);
  });

  test("lets go of its GPUs by itself when only some of its pods are placed", async () => {
    const lab = project(cluster, { placement_timeout: 20 });
    const run = await lab.submit("job", ["launcher.nodes=2", "launcher.gpus_per_node=5"]);
    await says(run, /1 of 2 pods are placed, and no node fits|placement_timeout/);
    await run.reached("attempts/0/exit.json");
    await released(run);
    expect(await run.status()).toMatchObject({
      state: "failed",
      message: expect.stringContaining("placement_timeout"),
    });
  });

  test("says which quota holds a pod back, and starts once there is room", async () => {
    const namespace = await cluster.namespace("full-quota");
    await namespace.limit({ "requests.nvidia.com/gpu": 2 });
    const lab = project(namespace);
    const first = await lab.submit("job", ["launcher.gpus_per_node=1", "hold_at=1"]);
    await first.reached("attempts/0/holding-0");
    const second = await lab.submit("job", ["launcher.gpus_per_node=1", "launcher.nodes=2"]);
    expect(second.stderr).toContain("a run that needs 2 will wait");
    await says(second, /1 of 2 pods are placed, and a pod is refused: .*exceeded quota: limits/);
    first.release();
    await succeeds(lab.cli(["status", second.id, "--follow"]));
  });

  test("is ended by the driver when its node cannot pull the image, or else by the next status", async () => {
    const image = "localhost/brief:1";
    await cluster.onNode(`ctr images tag localhost/base:1 ${image}`);
    // The quota keeps the runs' pods back until the image has gone.
    const namespace = await cluster.namespace("no-image");
    await namespace.limit({ "requests.nvidia.com/gpu": 0 });
    const submit = (settings) =>
      project(namespace, { image, placement_timeout: 10, ...settings }).submit("job", [
        "launcher.gpus_per_node=1",
        "--skip-preflight",
      ]);
    const [driven, alone] = [await submit({ service_account: "driver" }), await submit()];
    await slowly(async () => (await namespace.list("pods", "--field-selector=status.phase=Running")).length === 2);
    await cluster.onNode(`ctr images rm ${image}`);
    await namespace.kubectl(["delete", "quota", "limits"]);

    await driven.reached("attempts/0/exit.json");
    await says(alone, /placement_timeout/);
    for (const run of [driven, alone]) {
      await released(run, namespace);
      expect(await run.status()).toMatchObject({ state: "failed", message: expect.stringContaining("ImagePull") });
    }
  });
});
