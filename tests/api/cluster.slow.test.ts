import { expect, test } from "vitest";
import { writeFiles } from "../support/cli.ts";
import { useCluster } from "../support/cluster.ts";
import { loopProject } from "../support/runs.ts";
import { program } from "./project.ts";

const cluster = useCluster();

test("a run on a cluster is followed, gives its evidence, and is resumed", async () => {
  const dir = loopProject();
  writeFiles(dir, { "recipe.yaml": JSON.stringify({ clusters: { lab: cluster.settings({}) } }) });
  const { steps, failed, resumed } = await program(
    dir,
    `const run = await launch(compile(loop, ["crash_at=3"]), { on: "lab" });
     const steps = [];
     for await (const { event } of run.follow()) if (event.type === "step") steps.push(event.step);
     const failed = await run.wait();
     await run.resume(["crash_at=0"]);
     return { steps, failed, resumed: await run.wait() };`,
  );
  expect(steps).toEqual([1, 2]);
  expect(failed.evidence).toMatchObject({ cluster: "lab", traceback: expect.stringContaining("the loop broke") });
  expect(resumed).toMatchObject({ state: "succeeded", attempt: 1, step: 3 });
});
