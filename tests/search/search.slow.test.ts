import { appendFileSync, existsSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test, vi } from "vitest";
import { folder, recipe, until } from "../support/cli.ts";
import { pretendGpus } from "../support/gpus.ts";
import { events, living } from "../support/runs.ts";
import { bowlProject, driverPid, json, pointsOf, searching, statesOf, studyIn, xOf } from "./bowl.ts";

vi.setConfig({ maxConcurrency: 2 });

const all = (state, count) => Array(count).fill(state);

/** Waits until the trial whose id ends like this is half way, where `hold` keeps it. Gives its folder. */
function held(cwd, ending) {
  const runs = join(cwd, "runs/bowl");
  const name = () => existsSync(runs) && readdirSync(runs).find((id) => id.endsWith(ending));
  return until(() => name() && existsSync(join(runs, name(), "held")) && join(runs, name()));
}
const release = (run) => writeFileSync(join(run, "release"), "");

describe.concurrent("a search", () => {
  test("ends with the best trial, a command that reruns it, and a study that Optuna reads", async () => {
    const cwd = bowlProject();
    const { exitCode, stdout } = await recipe(cwd, searching(4));
    expect(exitCode).toBe(0);
    const status = await json(cwd, ["status", "latest"]);
    expect(status).toMatchObject({ state: "succeeded", search: { trials: 4, seed: 1 } });
    const [best] = status.runs.toSorted((a, b) => Math.abs(xOf(a) - 0.3) - Math.abs(xOf(b) - 0.3));
    expect(status.best).toMatchObject({ id: best.id, value: best.metrics.val_loss });
    expect(stdout.split("\n")[1]).toContain(best.id);
    expect(stdout).toMatch(
      new RegExp(`best: ${best.id} x=\\S+ has the lowest val_loss.*\n.*: recipe rerun ${best.id}$`),
    );
    const again = await json(cwd, ["rerun", best.id]);
    expect(again).toMatchObject({ state: "succeeded", metrics: { val_loss: best.metrics.val_loss } });
    expect((await json(cwd, ["status", "latest"])).id).toBe(again.id);
    expect((await studyIn(status.search.dir)).trials).toMatchObject(
      status.runs.map(({ id, metrics }) => ({ state: "COMPLETE", run: id, value: metrics.val_loss })),
    );
  });

  test("goes on after kill -9, in mid-write too, to the points that an unbroken one takes", async () => {
    // Optuna's sampler looks at the results from the eleventh point on.
    const unbroken = await json(bowlProject(), searching(12));
    const cwd = bowlProject();
    const { search, id } = await json(cwd, searching(11, "hold=-002", "--detach"));
    const run = await held(cwd, "-002");
    const owner = JSON.parse(readFileSync(join(run, "attempts/0/owner.json"), "utf8"));
    const pids = [driverPid(search.dir), owner.pid, ...owner.workers.map(({ pid }) => pid)];
    for (const pid of pids.slice(0, 2)) process.kill(pid, "SIGKILL");
    await until(async () => (await living(pids)).length === 0);
    appendFileSync(join(search.dir, "study.journal"), '{"op_code": 4, "worker');
    symlinkSync("study.journal", join(search.dir, "study.journal.lock"));
    expect(await json(cwd, ["status", id])).toMatchObject({
      state: "failed",
      message: expect.stringContaining("killed"),
    });

    release(run);
    const resumed = await json(cwd, ["resume", id]);
    expect(statesOf(resumed)).toEqual(all("succeeded", 11));
    expect(resumed.runs.map(({ attempt }) => attempt)).toEqual([0, 0, 1, ...all(0, 8)]);
    expect(events(run, 1, "train_start")).toMatchObject([{ step: 2 }]);
    expect((await recipe(cwd, ["resume", id])).stderr).toContain("raise its total with --trials");
    expect(await recipe(cwd, ["resume", id, "--trials", "3"])).toMatchObject({ exitCode: 2 });
    expect(pointsOf(await json(cwd, ["resume", id, "--trials", "12"]))).toEqual(pointsOf(unbroken));
    expect(new Set(pointsOf(unbroken)).size).toBe(12);
  });

  test("that is resumed while it runs keeps its trial going, and takes the new total", async () => {
    const cwd = bowlProject();
    const { id } = await json(cwd, searching(1, "hold=-000", "--detach"));
    const run = await held(cwd, "-000");
    writeFileSync(join(cwd, "bowl.py"), "raise SystemExit('an edit since the launch')");
    expect(await json(cwd, ["resume", id, "--trials", "2", "--detach"])).toMatchObject({ state: "running" });
    expect((await recipe(cwd, ["run", "bowl", "--after", id])).stderr).toContain("trials that have yet to start");
    release(run);
    const ended = await json(cwd, ["status", id, "--follow"]);
    expect(ended).toMatchObject({ exitCode: 0, runs: all({ state: "succeeded", attempt: 0 }, 2) });
  });

  test.for([
    ["SIGINT", 130],
    ["SIGKILL", undefined],
  ])("saves and stops with its command on %s", async ([signal, exitCode]) => {
    const cwd = bowlProject();
    const command = recipe(cwd, searching(2, "hold=-000"));
    const run = await held(cwd, "-000");
    command.kill(signal);
    expect((await command).exitCode).toBe(exitCode);
    const stopped = await json(cwd, ["status", "latest", "--follow"]);
    expect(stopped).toMatchObject({ state: "stopped", runs: [{ state: "stopped", step: 2 }] });
    release(run);
    expect(statesOf(await json(cwd, ["resume", "latest"]))).toEqual(all("succeeded", 2));
  });

  test("is kept by clean until it is cancelled, and then goes with its study", async () => {
    const cwd = bowlProject();
    const { id, search } = await json(cwd, searching(9, "hold=-001", "--detach"));
    await held(cwd, "-001");
    expect((await recipe(cwd, ["clean", id, "--yes"])).stderr).toContain(`Keeping ${id}: it is running`);
    const cancelled = await json(cwd, ["cancel", id]);
    expect([cancelled.state, ...statesOf(cancelled)]).toEqual(["cancelled", "succeeded", "cancelled"]);
    await until(async () => (await living([driverPid(search.dir)])).length === 0);
    await recipe(cwd, ["clean", id, "--yes"]);
    expect([readdirSync(join(cwd, "runs/bowl")), existsSync(search.dir)]).toEqual([[], false]);
    expect(existsSync(join(cwd, "bowl.py"))).toBe(true);
  });

  test("launches no point that the rules refuse, and outlasts trials that fail", async () => {
    const ended = await json(bowlProject(), searching(6, "refuse_below=0.4", "crash_above=0.7"));
    expect(ended).toMatchObject({ exitCode: 0, state: "succeeded" });
    expect(ended.runs.map(xOf).filter((x) => x >= 0.4)).toHaveLength(6);
    expect(statesOf(ended)).toEqual(ended.runs.map((run) => (xOf(run) > 0.7 ? "failed" : "succeeded")));
    expect(statesOf(ended)).toContain("failed");
    expect(ended.search.refused[0].message).toContain("is too small.");
  });

  test("launches no point that the pre-flight refuses", async () => {
    const ended = await json(bowlProject(), searching(2, "launcher.nodes=range(1,5)"));
    expect(pointsOf(ended)).toEqual(all(expect.stringMatching(/nodes=1$/), 2));
    expect(ended.search.refused[0].message).toContain("this machine is one node");
  });

  test("ends when many trials in a row fail", async () => {
    const ended = await json(bowlProject(), searching(30, "crash_above=-1"));
    expect(ended).toMatchObject({ exitCode: 1, state: "failed", best: null, runs: all({ state: "failed" }, 5) });
    expect(ended.message).toMatch(/^5 trials in a row failed.*x is too large/);
  });

  test("ends after one trial if its metric is mistyped", async () => {
    const ended = await json(bowlProject(), searching(30, "--metric", "val_los"));
    expect(ended).toMatchObject({ exitCode: 1, runs: [{ state: "succeeded" }] });
    expect(ended.message).toContain("No metric called val_los was reported. Did you mean val_loss?");
    expect(ended.stderr).toContain("start a new one with another --metric");
  });

  test("keeps a trial's point from being changed, and says when a trial has been removed", async () => {
    const cwd = bowlProject();
    const { id, best } = await json(cwd, searching(2));
    expect((await recipe(cwd, ["resume", best.id, "x=-5", "--allow-changes"])).stderr).toContain("is ranked by its x");
    await recipe(cwd, ["clean", best.id, "--yes"]);
    expect((await recipe(cwd, ["status", id])).stdout).toContain(
      "2 of 2 trials, 1 succeeded, 1 removed and not ranked",
    );
  });

  test("says how to get Optuna, and leaves nothing behind without it", async () => {
    const cwd = bowlProject();
    const env = { PYTHONPATH: folder({ "optuna.py": "raise ImportError('No module named optuna')" }) };
    const { exitCode, stderr } = await recipe(cwd, searching(2), { env });
    expect([exitCode, stderr]).toEqual([3, expect.stringContaining("-m pip install 'optuna>=4'")]);
    expect(readdirSync(join(cwd, "runs/.searches"))).toEqual([]);
  });

  test("runs --max-parallel trials at once, on separate GPUs, in the folder that --run-dir names", async () => {
    const [cwd, tools] = [bowlProject(), folder()];
    pretendGpus(tools, 2);
    const env = { PATH: `${tools}:${process.env.PATH}`, RECIPE_QUEUE_DIR: join(folder(), "queue") };
    const flags = ["hold=''", "--max-parallel", "2", "--run-dir", "runs/bowl", "--detach"];
    await json(cwd, searching(3, ...flags), { env });
    await Promise.all([held(cwd, "-000"), held(cwd, "-001")]);
    const { runs, search } = await json(cwd, ["status", "runs/bowl"], { env });
    expect(runs.map(({ message }) => message).sort()).toEqual(["on GPU 0", "on GPU 1"]);
    expect(search.dir).toBe(join(cwd, "runs/bowl"));
    expect(statesOf(await json(cwd, ["cancel", "latest", "--force"], { env }))).toEqual(all("cancelled", 2));
  });
});

describe.concurrent("a grid", () => {
  test("with --prune stops the points that fall behind, which save and are not resumed", async () => {
    const cwd = bowlProject();
    // The second point would wait half way for ever, if it were not pruned.
    const grid = ["run", "bowl", "-m", "x=0.5,0.9,0.3", "steps=10", "hold=-001", "--metric", "val_loss", "--prune"];
    const ended = await json(cwd, grid);
    expect([ended.exitCode, ...statesOf(ended)]).toEqual([0, "succeeded", "pruned", "succeeded"]);
    const [, pruned, best] = ended.runs;
    expect(ended.best.id).toBe(best.id);
    expect(pruned.message).toBe("its val_loss of 1.3600 at step 1 was behind the others");
    expect(events(pruned.dir, 0, "train_end")).toMatchObject([{ reason: "SIGTERM", step: pruned.step }]);
    expect(await json(cwd, ["resume", ended.id])).toMatchObject({ exitCode: 0, runs: all({ attempt: 0 }, 3) });
    for (const parent of [pruned.id, ended.id]) {
      const child = await recipe(cwd, ["run", "bowl", "--after", parent]);
      expect([child.exitCode, child.stderr]).toEqual([2, expect.stringContaining("has not succeeded (pruned:")]);
    }
    release(pruned.dir);
    expect(await json(cwd, ["resume", pruned.id])).toMatchObject({ state: "succeeded", step: 10, attempt: 1 });
  });

  test("with --prune fails with a point, which its resume tries again", async () => {
    const cwd = bowlProject();
    const grid = ["run", "bowl", "-m", "x=0.9,0.3", "crash_above=0.5", "--metric", "val_loss", "--prune"];
    expect(await json(cwd, grid)).toMatchObject({ exitCode: 1, message: "1 point failed" });
    const runs = [
      { state: "failed", attempt: 1 },
      { state: "succeeded", attempt: 0 },
    ];
    expect(await json(cwd, ["resume", "latest"])).toMatchObject({ exitCode: 1, runs });
  });

  test("with --metric is ranked, also by a later status", async () => {
    const cwd = bowlProject();
    const { stdout } = await recipe(cwd, ["run", "bowl", "-m", "x=0.9,0.3,0.5", "--metric", "accuracy:max"]);
    expect(stdout.match(/x=\S+/g)).toEqual(["x=0.3", "x=0.5", "x=0.9", "x=0.3"]);
    expect(stdout).toContain("has the highest accuracy, 1\n");
    expect((await recipe(cwd, ["status", "latest"])).stdout).toBe(stdout);
  });
});

const PROGRAM = `
import hydra

@hydra.main(config_path="conf", config_name="config", version_base="1.3")
def main(config):
    return -((config.x - 0.3) ** 2) - config.layers + config.model.bonus

if __name__ == "__main__":
    main()
`;
const SWEEPER = `# @package _global_
defaults:
  - override /hydra/sweeper: optuna
hydra:
  mode: MULTIRUN
  sweeper:
    _target_: hydra_plugins.hydra_optuna_sweeper.optuna_sweeper.OptunaSweeper
    storage: null
    study_name: bowl
    n_jobs: 1
    direction: maximize
    n_trials: 3
    sampler: { _target_: optuna.samplers.TPESampler, seed: 1234, n_startup_trials: 2 }
    params:
      x: interval(0.0001, 0.9)
      layers: range(1, 3)
      model: choice(small, large)
`;

test("a tree with Hydra's Optuna sweeper runs as it is", async () => {
  const cwd = folder({
    "recipe.yaml": "",
    "train.py": PROGRAM,
    "conf/config.yaml": "defaults: [_self_, {model: small}, {hparams_search: null}]\nx: 0.0\nlayers: 1\n",
    "conf/model/small.yaml": "bonus: 0",
    "conf/model/large.yaml": "bonus: 5",
    "conf/hparams_search/optuna.yaml": SWEEPER,
  });
  const ended = await json(cwd, ["run", "train.py", "hparams_search=optuna"]);
  expect(ended).toMatchObject({ exitCode: 0, metric: { name: "result", mode: "max" }, search: { seed: 1234 } });
  const study = await studyIn(ended.search.dir);
  expect(study).toMatchObject({ name: "bowl", direction: "MAXIMIZE", trials: all({ state: "COMPLETE" }, 3) });
  for (const { params, value } of study.trials) {
    expect(value).toBeCloseTo(-((params.x - 0.3) ** 2) - params.layers + (params.model === "large" ? 5 : 0), 4);
  }
  expect(ended.best.value).toBe(Math.max(...study.trials.map(({ value }) => value)));
  expect((await json(cwd, ["rerun", ended.best.id])).metrics.result).toBe(ended.best.value);
});
