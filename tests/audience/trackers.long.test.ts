import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { connect, createServer } from "node:net";
import { join } from "node:path";
import { execa } from "execa";
import { afterAll, beforeAll, describe, expect, test, vi } from "vitest";
import { succeeds } from "../launchers/slurm/project.ts";
import { devPython, folder, recipe, root, until, writeFiles } from "../support/cli.ts";
import { commitAll, endless, loopProject, status } from "../support/runs.ts";
import { notifying, webhook } from "./webhook.ts";

vi.setConfig({ maxConcurrency: 2 });

const env = {
  ...{ MLFLOW_DISABLE_TELEMETRY: "true", DO_NOT_TRACK: "true", WANDB_MODE: "offline", WANDB_ERROR_REPORTING: "false" },
  ...{ WANDB_CACHE_DIR: folder(), WANDB_CONFIG_DIR: folder(), WANDB_DATA_DIR: folder(), HF_HUB_OFFLINE: "1" },
};
const cli = (cwd, ...args) => recipe(cwd, args, { env: { ...env, TOKEN: "hunter2" } });
const read = async (...args) =>
  JSON.parse((await execa(devPython, [join(root, "tests/audience/read_trackers.py"), ...args], { env })).stdout);
const tracking = (...trackers) => ({ "recipe.yaml": JSON.stringify({ trackers }) });
const stepsOf = (values) => values.map(([step]) => step);

async function listening(server) {
  await once(server.listen(0, "127.0.0.1"), "listening");
  return server.address().port;
}

let [server, port, uri] = [];
beforeAll(async () => {
  const probe = createServer();
  port = await listening(probe);
  probe.close();
  uri = `http://127.0.0.1:${port}`;
  const args = ["--backend-store-uri", "sqlite:///mlflow.db", "--host", "127.0.0.1", "--port", port, "--workers", "1"];
  const own = { ...env, MLFLOW_SERVER_ENABLE_JOB_EXECUTION: "false", MLFLOW_SERVER_ALLOWED_HOSTS: "127.0.0.1:*" };
  const options = { cwd: folder(), env: own, reject: false, detached: true, stdio: "ignore" };
  server = execa(devPython, ["-m", "mlflow", "server", ...args.map(String)], options);
  const isUp = () => fetch(`${uri}/health`).then(({ ok }) => ok, Boolean.bind(null, false));
  await until(isUp, "the MLflow server");
});
afterAll(() => process.kill(-server.pid, "SIGKILL"));

/** A way to the MLflow server that can be cut. */
async function link({ onTestFinished }) {
  const state = { isUp: true };
  const proxy = createServer((client) => {
    const upstream = connect(port, "127.0.0.1");
    const cut = () => [client.destroy(), upstream.destroy()];
    client.on("data", (bytes) => (state.isUp ? upstream.write(bytes) : cut()));
    for (const side of [client, upstream]) side.on("error", cut).on("close", cut);
    upstream.pipe(client);
  });
  onTestFinished(() => void proxy.close());
  return Object.assign(state, { uri: `http://127.0.0.1:${await listening(proxy)}` });
}

const programOf = (source, config = "{}", options = "instantiate: false") => ({
  "program.py": source,
  "recipes/program.ts": `import { defineRecipe, pythonFunction, secret } from "recipe-run";
    export default defineRecipe({ task: pythonFunction("program.main", { ${options} }), config: ${config} });`,
});

describe.concurrent("trackers", () => {
  test("a run that goes silent is reported as stalled with no stall_timeout, and goes on", async (context) => {
    const hook = await webhook(context);
    const cwd = loopProject(notifying("[stalled]"));
    await succeeds(recipe(cwd, ["run", "loop", "steps=30", "hang_at=21", "--detach"], { env: hook.env }));
    context.onTestFinished(() => recipe(cwd, ["cancel", "latest", "--force"]));
    await until(() => hook.received.length > 0, "the notification", 600);
    expect(hook.received).toMatchObject([{ event: "stalled", step: 20 }]);
    expect(await status(cwd)).toMatchObject({ state: "running" });
  });

  test("all three hold one run across its attempts, with its config, commit and true state", async () => {
    const cwd = loopProject(
      tracking({ kind: "mlflow", uri, experiment: "one" }, { kind: "wandb", project: "p" }, { kind: "tensorboard" }),
    );
    await commitAll(cwd);
    // The resume goes back to before the failed check, and so does step 3 again.
    const first = await cli(cwd, "run", "loop", "steps=5", "insane_at=4", "note='${secret:TOKEN}'");
    expect(first.exitCode, first.stderr).toBe(1);
    const { id, dir } = await status(cwd);
    expect(await read("mlflow", uri, "one")).toMatchObject([{ status: "FAILED", tags: { "recipe.state": "failed" } }]);

    await succeeds(cli(cwd, "resume", id, "insane_at=0", "--allow-changes"));
    const all = () =>
      Promise.all([read("mlflow", uri, "one"), read("wandb", dir), read("tensorboard", `${dir}/audience/tensorboard`)]);
    const [mlflow, wandb, board] = await all();
    const commit = (await execa("git", ["rev-parse", "HEAD"], { cwd })).stdout;
    const tags = { "recipe.id": id, "recipe.commit": commit, "changed.insane_at": "0" };
    expect(mlflow).toMatchObject([{ status: "FINISHED", params: { steps: "5", insane_at: "4" }, tags }]);
    expect(stepsOf(mlflow[0].metrics.loss)).toEqual([1, 2, 3, 3, 4, 5]);
    expect(wandb).toMatchObject([
      { id, project: "p", exit_code: 1, config: { steps: 5, recipe: { commit } } },
      {
        id,
        exit_code: 0,
        summary: { recipe_state: "succeeded" },
        rows: [{ step: 3 }, { step: 4, loss: 0.25 }, { step: 5 }],
      },
    ]);
    expect(board).toMatchObject({ state: "succeeded: finished 5 steps", hparams: { "recipe.commit": commit } });
    expect(stepsOf(board.metrics.loss)).toEqual([1, 2, 3, 4, 5]);
    expect(JSON.stringify([mlflow, wandb, board])).not.toContain("hunter2");

    expect((await succeeds(cli(cwd, "sync", id))).stdout.match(/lacked no value/g)).toHaveLength(3);
    expect(await all()).toEqual([mlflow, wandb, board]);
    expect((await status(cwd)).warnings).toEqual([]);
  });

  test("a server that goes down harms no run, and sync sends what it lacks, once", async (context) => {
    const way = await link(context);
    const cwd = loopProject(tracking({ kind: "mlflow", uri: way.uri, experiment: "down" }));
    await succeeds(cli(cwd, "run", "loop", ...endless, "--detach"));
    const hasSome = ([run]) => run?.metrics.loss && run.status === "RUNNING";
    await until(() => read("mlflow", uri, "down").then(hasSome, () => false));
    way.isUp = false;
    const behind = /^MLflow has not been sent all of this run\. Its client failed.* recipe sync /s;
    await until(async () => behind.test((await status(cwd)).warnings[0]));
    await succeeds(cli(cwd, "cancel", "latest"));
    expect(await cli(cwd, "sync", "latest")).toMatchObject({ exitCode: 3 });

    way.isUp = true;
    await succeeds(cli(cwd, "sync", "latest"));
    expect((await succeeds(cli(cwd, "sync", "latest"))).stdout).toContain("lacked no value");
    const [{ metrics, ...run }, ...others] = await read("mlflow", uri, "down");
    const { step } = await status(cwd);
    expect([run.status, run.tags["recipe.state"], others]).toEqual(["KILLED", "cancelled", []]);
    expect(stepsOf(metrics.loss)).toEqual(Array.from({ length: step }, (_, at) => at + 1));
  });

  test("sync sends a sweep from before the trackers were set, within their limits", async () => {
    const source = `
from recipe_worker import Reporter
def main(config):
    report = Reporter()
    for step in range(1, 701):
        report.step(step, loss=1 / step, lr=0.1)
    report.validation(700, **{"acc@1 (%)": 1, "../up": 2, "x" * 300: 3, "nested": {"a": 4}, "text": "no"})
    report.validation(700, nan=float("nan"), loss=5)
    return {"score": 6}
`;
    const keys = "Object.fromEntries(Array.from({ length: 250 }, (_, at) => ['k' + at, 'é'.repeat(7000)]))";
    const cwd = folder({ "recipe.yaml": "", ...programOf(source, `{ seed: 0, "a+b": [1], wide: ${keys} }`) });
    await succeeds(cli(cwd, "run", "program", "-m", "seed=1,2"));
    expect((await cli(cwd, "sync", "latest")).stderr).toContain("No tracker is set");
    const { "recipe.yaml": settings } = tracking({ kind: "mlflow", uri, experiment: "wide" }, { kind: "wandb" });
    writeFileSync(join(cwd, "recipe.yaml"), settings);
    const synced = JSON.parse((await succeeds(cli(cwd, "sync", "latest", "--json"))).stdout);
    expect(synced.map(({ sent }) => sent)).toEqual([1407, 1407, 1407, 1407]);

    const { id } = await status(cwd);
    const runs = await read("mlflow", uri, "wide");
    expect(runs.map(({ tags }) => tags["recipe.sweep"])).toEqual([id, id]);
    const [{ metrics, params }] = runs;
    expect(metrics).toMatchObject({ "acc_1 ___": [[700, 1]], "_/up": [[700, 2]], "nested/a": [[700, 4]] });
    expect(metrics).toMatchObject({ val_loss: [[700, 5]], "result/score": [[0, 6]] });
    expect([metrics.loss.length, metrics.nan, Object.keys(params).length]).toEqual([700, [[700, "nan"]], 252]);
  });

  test("a logger that comes late splits no curve, and no secret of the audience's is stored or sent", async () => {
    const source = `
import os, time
from pathlib import Path
from recipe_worker import Reporter
def main(config):
    Reporter().step(1, loss=1)
    while not Path("go").exists():
        time.sleep(0.1)
    import mlflow
    mlflow.log_param("x", 7)
    Reporter().step(2, loss=1)
    raise ValueError(os.environ["TOKEN"])
`;
    const cwd = folder({
      ...tracking({ kind: "mlflow", uri, experiment: "late", secrets: ["TOKEN"] }),
      ...programOf(source, "{ x: 1 }"),
    });
    const running = cli(cwd, "run", "program");
    await until(() =>
      read("mlflow", uri, "late").then(
        ([run]) => run?.metrics.loss,
        () => false,
      ),
    );
    writeFileSync(join(cwd, "go"), "");
    expect((await running).stdout).toContain("ValueError: ***");
    await succeeds(cli(cwd, "sync", "latest"));
    const [{ metrics, params, tags }] = await read("mlflow", uri, "late");
    expect([stepsOf(metrics.loss), params.x, tags["changed.x"]]).toEqual([[1, 2], "1", "7"]);
    expect(tags["recipe.message"]).toBe("rank 0 failed: ValueError: ***");
    expect((await execa("grep", ["-r", "hunter2", join(cwd, "runs")], { reject: false })).stdout).toBe("");
  });

  test("sync to a corrected address ends the warning, and names a damaged event", async () => {
    const cwd = loopProject(tracking({ kind: "mlflow", uri: `${uri}/wrong`, experiment: "corrected" }));
    await succeeds(cli(cwd, "run", "loop"));
    const { dir, warnings } = await status(cwd);
    expect(warnings).toHaveLength(1);
    const file = join(dir, "attempts/0/events/rank-0.jsonl");
    writeFileSync(file, readFileSync(file, "utf8").replace('{"type":"step"', '["type":"step"'));
    writeFiles(cwd, tracking({ kind: "mlflow", uri, experiment: "corrected" }));
    expect((await succeeds(cli(cwd, "sync", "latest"))).stderr).toMatch(/rank-0.jsonl:3 is not an event/);
    expect((await status(cwd)).warnings).toEqual([]);
  });

  test("a missing client is named at the launch, and the run goes on", async () => {
    const bare = join(folder(), "venv");
    await execa(devPython, ["-m", "venv", "--without-pip", bare]);
    const cwd = loopProject(tracking({ kind: "wandb" }));
    const { stderr } = await succeeds(recipe(cwd, ["run", "loop"], { env: { RECIPE_PYTHON: `${bare}/bin/python` } }));
    expect(stderr).toContain(`warning: W&B needs its client. Install it with: ${bare}/bin/python -m pip install wandb`);
    expect((await status(cwd)).warnings).toEqual([expect.stringContaining("Its client cannot be imported")]);
  });

  const LIGHTNING = `
import os, lightning as L, torch
from lightning.pytorch.loggers import MLFlowLogger, WandbLogger
class Model(L.LightningModule):
    def __init__(self, attempt):
        super().__init__()
        self.save_hyperparameters()
        self.layer = torch.nn.Linear(1, 1)
    def training_step(self, batch, _):
        if self.global_step == 2 and self.hparams.attempt == "0":
            os.kill(os.getpid(), 15)
        self.log("own", float(self.global_step))
        return self.layer(batch).sum()
    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)
def main(config):
    loggers = [MLFlowLogger(), WandbLogger(save_dir=os.environ["RECIPE_RUN_DIR"])]
    trainer = L.Trainer(max_steps=5, logger=loggers, log_every_n_steps=1, accelerator="cpu")
    trainer.fit(Model(os.environ["RECIPE_ATTEMPT"]), torch.utils.data.DataLoader(torch.ones(1, 1)))
`;
  const TRANSFORMERS = `
import os, torch
from transformers import Trainer, TrainingArguments
class Model(torch.nn.Linear):
    calls = 0
    def forward(self, x):
        self.calls += 1
        if self.calls == 3 and os.environ["RECIPE_ATTEMPT"] == "0":
            os.kill(os.getpid(), 15)
        return {"loss": super().forward(x).sum()}
def main(config):
    out = os.environ["WANDB_DIR"] = os.environ["RECIPE_RUN_DIR"]
    args = TrainingArguments(out + "/out", max_steps=5, logging_steps=1, report_to=["mlflow", "wandb"], use_cpu=True)
    Trainer(Model(1, 1), args, train_dataset=[{"x": torch.ones(1)}] * 8).train()
`;

  test.for([
    ["Lightning", LIGHTNING, "own"],
    ["Transformers", TRANSFORMERS, "loss"],
  ])("the own loggers of %s continue the same run after a stop", async ([name, source, metric]) => {
    const trackers = tracking({ kind: "mlflow", uri, experiment: name }, { kind: "wandb", project: "p" });
    const cwd = folder({
      ...trackers,
      ...programOf(source, "{ max_steps: 'ours' }", "instantiate: false, attach: true"),
    });
    const first = await cli(cwd, "run", "program");
    const { id, dir, state } = await status(cwd);
    expect(state, first.stderr).toBe("stopped");
    await succeeds(cli(cwd, "resume", id));

    const [{ metrics, ...run }, ...others] = await read("mlflow", uri, name);
    expect([run.status, run.tags["recipe.id"], others]).toEqual(["FINISHED", id, []]);
    expect([metrics[metric].length, stepsOf(metrics["recipe/loss"])]).toEqual([5, [1, 2, 3, 4, 5]]);
    const sessions = await read("wandb", dir);
    expect(sessions).toMatchObject(
      [{}, { exit_code: 255 }, {}, { exit_code: 0 }].map((end) => ({ id, project: "p", ...end })),
    );
    expect(
      sessions.flatMap(({ rows }) => rows.flatMap((row) => ("recipe/loss" in row ? row["recipe/step"] : []))),
    ).toEqual([1, 2, 3, 4, 5]);
  });
});
