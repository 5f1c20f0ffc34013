// What a pipeline must do alike on every launcher.
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { project, slowly } from "../launchers/slurm/project.ts";
import { until } from "../support/cli.ts";
import { each, flowOf, pipelineIn } from "./support.ts";

const FILES = {
  "first.py": `
from recipe_worker.job import current_job
def main(config):
    (current_job().run_dir / "word").write_text(open("data/word.txt").read())
    return {"count": 3}
`,
  "second.py": `
from pathlib import Path
from recipe_worker.job import current_job
def main(config):
    (current_job().run_dir / "words").write_text(Path(config["word"]).read_text() * config["count"])
`,
  "data/word.txt": "la",
};

export function pipelineTests(cluster, { on, settings }) {
  function open(stages) {
    const files = { ...FILES, "recipes/flow.ts": flowOf(stages, 'import job from "./job.ts";') };
    const { dir, cli, runs } = project(cluster, settings, files);
    const flow = pipelineIn(dir, cli, on ? ["--on", on] : []);
    function file({ stages }, name, path) {
      const run = runs().find(({ id }) => id === stages[name].id);
      return on ? run.remote(path) : join(run.dir, path);
    }
    const reached = (...place) => until(() => existsSync(file(...place)), place.slice(1).join("/"));
    const ended = ({ id }) =>
      slowly(async () => {
        const status = await flow.status(id);
        return Object.values(each(status, "state")).every((state) => !/pending|running/.test(state)) && status;
      });
    return { ...flow, runs, file, reached, ended };
  }

  test("a pipeline hands values on with nobody following it, and repeats only what an edit concerns", async () => {
    const flow = open(`
      first: call("first.main"),
      second: call("second.main", { word: "\${stage:first.dir}/word", count: "\${stage:first.result.count}" }),`);
    const launched = await flow.run(["--detach"]);
    await flow.reached(launched, "second", "attempts/0/exit.json");
    expect(readFileSync(flow.file(launched, "second", "words"), "utf8")).toBe("lalala");
    expect((await flow.ended(launched)).state).toBe("succeeded");

    const again = await flow.run();
    expect(each(again, "reused")).toEqual({ first: true, second: true });
    expect(each(again, "id")).toEqual(each(launched, "id"));

    flow.edit("second.py", '* config["count"]', "* 2");
    const edited = await flow.run();
    expect(each(edited, "reused")).toEqual({ first: true, second: false });
    expect(readFileSync(flow.file(edited, "second", "words"), "utf8")).toBe("lala");

    writeFileSync(flow.file(edited, "first", "word"), "damaged");
    expect((await flow.reasons()).first).toContain("its output word has been changed");
  });

  test("a failed stage stops only what depends on it, and resume revives the rest", async () => {
    const flow = open(`
      bad: job.with({ exit_at: 1, exit_attempts: 1 }),
      child: { recipe: job.with({ text: "child" }), after: ["bad"] },
      grandchild: { recipe: job.with({ text: "grandchild" }), after: ["child", "aside"] },
      aside: job,`);
    const failed = await flow.run([], { exitCode: 1 });
    expect([failed.state, each(failed, "state")]).toEqual([
      "failed",
      { bad: "failed", child: "cancelled", grandchild: "cancelled", aside: "succeeded" },
    ]);
    expect(existsSync(flow.file(failed, "child", "attempts/0/seen-0.json"))).toBe(false);

    const resumed = await flow.json(["resume", failed.id]);
    expect(resumed).toMatchObject({ id: failed.id, state: "succeeded" });
    expect(each(resumed, "id")).toEqual(each(failed, "id"));
    expect(existsSync(flow.file(failed, "aside", "attempts/1"))).toBe(false);
    expect(await flow.reasons()).toEqual({});
  });

  test("two launches at once share a stage, which neither a cancel nor a clean takes from the other", async () => {
    const flow = open(`
      pre: job.with({ hold_at: 1 }),
      post: { recipe: job, after: ["pre"] },`);
    const [one, two] = await Promise.all(["a", "b"].map((text) => flow.run([`post.text=${text}`, "--detach"])));
    expect(one.stages.pre.id).toBe(two.stages.pre.id);
    expect(flow.runs()).toHaveLength(3);
    await flow.reached(one, "pre", "attempts/0/holding-0");

    const [owner, guest] = one.stages.pre.reused ? [two, one] : [one, two];
    const { stderr } = await flow.command(["cancel", owner.id]);
    expect(stderr).toContain(`The stage pre goes on, because the pipeline ${guest.id} needs it.`);
    expect(each(await flow.status(owner.id), "state")).toEqual({ pre: "running", post: "cancelled" });
    await flow.cli(["clean", owner.id, "--yes"]);

    writeFileSync(flow.file(guest, "pre", "go"), "");
    expect((await flow.ended(guest)).state).toBe("succeeded");
  });
}
