// Kubernetes takes the common tests in launchers/kubernetes/common.long.test.ts.
import { cpSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test, vi } from "vitest";
import { project, slowly } from "../launchers/slurm/project.ts";
import { folder, recipe, root } from "../support/cli.ts";
import { useCluster } from "../support/cluster.ts";
import { pipelineTests } from "./common.ts";
import { each, flowOf, pipelineIn } from "./support.ts";

vi.setConfig({ maxConcurrency: 4 });

const cluster = useCluster();

describe.concurrent.each([
  ["this machine", {}],
  ["Slurm", { on: "lab" }],
  ["an SSH box", { on: "lab", settings: { kind: "ssh" } }],
])("on %s", (_, launcher) => pipelineTests(cluster, launcher));

test("on Slurm a stage waits as a dependency, also while its parent is requeued", async () => {
  const stages = `pre: job.with({ hold_at: 1, hold_attempts: 2 }), post: { recipe: job, after: ["pre"] }`;
  const { dir, cli, runs } = project(cluster, {}, { "recipes/flow.ts": flowOf(stages, 'import job from "./job.ts";') });
  const flow = pipelineIn(dir, cli, ["--on", "lab"]);
  const launched = await flow.run(["--detach"]);
  const [pre, post] = ["pre", "post"].map((name) => runs().find(({ id }) => id === launched.stages[name].id));
  await pre.reached("attempts/0/holding-0");
  await pre.warn();
  await slowly(async () => (await pre.slurm("T")) === "PENDING" || pre.attempts() > 1);
  await cluster.asRoot(`scontrol update job=${pre.jobId()} StartTime=now || true`);
  await pre.reached("attempts/1/holding-0");
  expect([await post.slurm("T"), await post.slurm("r"), await post.slurm("N")]).toEqual(["PENDING", "Dependency", ""]);
  pre.release();
  await post.left();
  expect(each(await flow.status(launched.id), "state")).toEqual({ pre: "succeeded", post: "succeeded" });
});

test.concurrent.for([
  ["this machine", []],
  ["Slurm", ["--on", "lab"]],
])("the example goes from text to a score on %s", async ([, flags]) => {
  const dir = folder();
  cpSync(join(root, "examples/pipeline"), dir, { recursive: true });
  const flow = pipelineIn(dir, (args, options) => recipe(dir, args, options), flags);
  flow.write({ "recipe.yaml": JSON.stringify({ clusters: { lab: cluster.settings() } }) });
  const { stages } = await flow.run();
  const [pre, sft] = await Promise.all([stages.pre, stages.sft].map(({ id }) => flow.status(id)));
  expect([pre.step, sft.step]).toEqual([20, 10]);
  // A model that has learnt nothing needs 8 bits for a byte.
  const { stdout } = await flow.command(["logs", stages.eval.id]);
  expect(Number(/([\d.]+) bits for each byte/.exec(stdout)[1])).toBeLessThan(6);

  expect(await flow.reasons()).toEqual({});
  flow.edit("evaluate.py", "bits for each byte", "bits a byte");
  expect(Object.keys(await flow.reasons())).toEqual(["eval"]);
  flow.edit("data/notes.txt", " ", "  ");
  expect(Object.keys(await flow.reasons())).toEqual(["sft", "export", "eval"]);
});
