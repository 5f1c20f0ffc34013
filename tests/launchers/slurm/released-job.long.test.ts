import { symlinkSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { beforeAll, describe, expect, test } from "vitest";
import { devPython, folder, root } from "../../support/cli.ts";
import { useCluster, withNode } from "../../support/cluster.ts";
import { project, slowly, standIns, succeeds } from "./project.ts";

const FIRST_RELEASE = "5d89ad5";
const cluster = useCluster();
const hasHistory = !(await execa("git", ["cat-file", "-e", FIRST_RELEASE], { cwd: root, reject: false })).failed;

describe.skipIf(!hasHistory).concurrent("a job that the first release started, and that is still running", () => {
  const released = folder();
  beforeAll(async () => {
    await execa("git", ["archive", FIRST_RELEASE], { cwd: root }).pipe("tar", ["-x"], { cwd: released });
    symlinkSync(join(root, "node_modules"), join(released, "node_modules"));
    await execa(process.execPath, ["scripts/build.mjs"], { cwd: released });
  });

  async function submit(settings, args) {
    const lab = project(cluster, { node: undefined, ...settings });
    const command = [join(released, "dist/recipe.js"), "run", "job", "--detach", ...args];
    await execa(process.execPath, command, { cwd: lab.dir, env: { RECIPE_PYTHON: devPython } });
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
