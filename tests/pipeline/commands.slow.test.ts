import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test, vi } from "vitest";
import { each, localPipeline } from "./support.ts";

vi.setConfig({ maxConcurrency: 2 });

const FILES = {
  "train.py": `
from recipe_worker import Reporter
from recipe_worker.job import current_job

def main(config):
    reporter = Reporter()
    reporter.train_start(step=0, max_steps=3)
    for step, val_loss in enumerate([3.0, 1.0, 2.0], start=1):
        reporter.step(step, loss=1.0)
        reporter.validation(step, val_loss=val_loss)
        file = current_job().run_dir / "checkpoints" / f"step-{step}.txt"
        file.parent.mkdir(exist_ok=True)
        file.write_text(f"weights of step {step}")
        reporter.checkpoint(step, file)
    reporter.train_end(3)
`,
  "show.py": `
def main(config):
    print(open(config["best"]).read(), "and", open(config["last"]).read())
`,
};
const STAGES = `
  pre: call("train.main"),
  show: call("show.main", { best: "\${stage:pre.best_checkpoint}", last: "\${stage:pre.last_checkpoint}", note: "" }),`;

describe.concurrent("a pipeline that has ended", () => {
  test("has handed on the best and the last checkpoint, and logs and report cover its stages", async () => {
    const flow = localPipeline(STAGES, FILES);
    const launched = await flow.run();
    expect((await flow.command(["logs", "latest"])).stdout).toMatch(/show.*weights of step 2 and weights of step 3/);
    const { file, runs } = await flow.json(["report", launched.id]);
    expect(runs.toSorted()).toEqual(Object.values(each(launched, "id")).toSorted());
    expect(readFileSync(file, "utf8")).toContain("flow.show");
  });

  test("is cleaned without the runs that it reused, and a cleaned run is not reused", async () => {
    const flow = localPipeline(STAGES, FILES);
    const [first, second] = [await flow.run(), await flow.run(["show.note=again"])];
    await flow.command(["clean", second.id, "--yes"]);
    expect([second.stages.pre, second.stages.show].map(({ dir }) => existsSync(dir))).toEqual([true, false]);

    await flow.command(["clean", first.id, "--checkpoints", "--yes"]);
    expect((await flow.reasons()).pre).toContain("its checkpoints have been cleaned");
    await flow.command(["clean", first.id, "--yes"]);
    expect(existsSync(join(flow.dir, "runs/.pipelines", `${first.id}.json`))).toBe(false);
  });

  test("lets one stage be rerun on its parent's outputs", async () => {
    const flow = localPipeline(STAGES, FILES);
    const { stages } = await flow.run();
    expect((await flow.command(["rerun", stages.show.id, "note=again"])).all).toContain("weights of step 2 and");
  });
});
