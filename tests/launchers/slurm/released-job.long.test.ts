import { describe, expect, test } from "vitest";
import { useRelease } from "../../promises/release.ts";
import { useCluster, withNode } from "../../support/cluster.ts";
import { project, slowly, standIns, succeeds } from "./project.ts";

const cluster = useCluster();
const release = useRelease();

describe.concurrent("a job that the first release started, and that is still running", () => {
  async function submit(settings, args) {
    const lab = project(cluster, { node: undefined, ...settings });
    await succeeds(release.recipe(lab.dir, ["run", "job", "--detach", ...args]));
    return { lab, run: lab.runs()[0] };
  }

  test("is followed through its requeue, and a new job can wait for it", async () => {
    // A requeue sends TERM to scontrol too, and the first release's script gives up if that kills it.
    const setup = [withNode, ...standIns({ scontrol: `trap '' TERM; exec /usr/bin/scontrol "$@"` })];
    const { lab, run } = await submit({ setup }, ["--on", "lab", "hold_at=1"]);
    await run.reached("attempts/0/holding-0");
    expect(await run.status()).toMatchObject({ state: "running", step: 1 });
    const child = await lab.submit("shell", ["--after", run.id]);
    await run.warn();
    await succeeds(lab.cli(["status", run.id, "--follow"]));
    expect(await run.status()).toMatchObject({
      attempt: 1,
      earlier_attempts: [{ message: "the job ran out of time" }],
    });
    expect(await child.ended()).toMatchObject({ state: "succeeded" });
  });

  test("is stopped by its follower if it has no Node and a callback fails", async () => {
    const { lab, run } = await submit({}, ["--on", "lab", "hold_at=1", "loss=99"]);
    expect((await lab.cli(["status", run.id, "--follow"])).stdout).toContain("lossBelow: the loss is 99");
  });

  test.each([
    ["on a cluster", ["--on", "lab"]],
    ["on this machine", []],
  ])("is cancelled and resumed %s", async (_, place) => {
    const { lab, run } = await submit({ setup: [withNode] }, [...place, "hold_at=2"]);
    await slowly(async () => (await run.status()).step === 2);
    await succeeds(lab.cli(["cancel", run.id]));
    expect(await run.status()).toMatchObject({ state: "cancelled", step: 2 });
    await succeeds(lab.cli(["resume", run.id]));
    expect(await run.status()).toMatchObject({ state: "succeeded", attempt: 1 });
  });
});
