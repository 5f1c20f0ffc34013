// Each program runs under plain Hydra and under recipe, and must see the same.
import { existsSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { expect, test } from "vitest";
import { devPython, folder, recipe } from "../support/cli.ts";

const FILES = {
  "recipe.yaml": "clusters: {lab: {dir: /scratch/me}}",
  "recipes/app.ts": `import { hydraRecipe } from "recipe-run";
export default hydraRecipe({ config: "conf/config.yaml", script: "train.py", hydra_settings: true });`,
  "seen.py": `
import json, os
from hydra.experimental.callback import Callback

def note(*what):
    with open(os.environ["SEEN"], "a") as file:
        print(json.dumps(what), file=file)

class Spy(Callback):
    def __init__(self, label): self.label = repr(label)
    def on_run_start(self, config, **_): note("run start", self.label, config.hydra.job.override_dirname)
    def on_run_end(self, config, **_): note("run end")
    def on_multirun_start(self, config, **_): note("multirun start")
    def on_multirun_end(self, config, **_): note("multirun end")
    def on_job_start(self, config, **_): note("job start", list(config.hydra.callbacks))
    def on_job_end(self, config, job_return, **_): note("job end", job_return.status.name)
`,
  "train.py": `
import logging, os
import hydra
from hydra.core.hydra_config import HydraConfig
from seen import note

def described(handler, folder):
    file = getattr(handler, "baseFilename", None)
    return [type(handler.formatter).__name__, handler.formatter._fmt, file and os.path.relpath(file, folder)]

@hydra.main(config_path="conf", config_name="config", version_base="1.3")
def main(cfg):
    own, root = HydraConfig.get(), logging.getLogger()
    folder, job = own.runtime.output_dir, own.job
    note("job", own.mode.name, job.name, job.get("num"), job.get("id"), job.override_dirname, job.config_name)
    note("overrides", list(own.overrides.task), own.runtime.choices.model, own.runtime.choices["hydra/job_logging"])
    note("folder", os.path.samefile(".", folder), sorted(os.listdir(os.path.join(folder, ".hydra"))))
    note("config", cfg.tag, cfg.number, os.environ["RATE"], os.environ["FLAG"])
    note("logging", root.level, logging.getLogger("chatty").level, [described(h, folder) for h in root.handlers])
    cfg.model.width = 99
    note("follows", cfg.head, cfg.copy_of_model.width)
    note("composed", hydra.compose("config", ["model=big"]).head, hydra.compose("model/small").model.width)
    logging.getLogger("app").warning("in the log")
    assert cfg.lr != 13
    return cfg.lr * 2

main()
`,
  "conf/config.yaml": `
defaults: [_self_, {model: small}, {hydra: default}, {search: null}]
lr: 0.5
seed: 0
head: width-\${model.width}
copy_of_model: \${model}
tag: \${hydra:job.name}/\${hydra:job.override_dirname}
number: \${hydra:job.num}
never_read: \${absent.key}
`,
  "conf/model/small.yaml": "width: 1",
  "conf/model/big.yaml": "width: 2",
  "conf/search/grid.yaml":
    "# @package _global_\nhydra: {mode: MULTIRUN, sweeper: {params: {lr: '1e-3,2', seed: '1,2'}}}",
  "conf/hydra/default.yaml": `
defaults:
  - override hydra_logging: colorlog
  - override job_logging: colorlog
run:
  dir: logs/\${now:%H-%M-%S-%f}
sweep:
  dir: logs/\${now:%H-%M-%S-%f}
  subdir: \${hydra.job.num}
job:
  name: fit-\${model.width}
  chdir: true
  env_set: {RATE: 1e-3, FLAG: true}
  config: {override_dirname: {kv_sep: '-', item_sep: _, exclude_keys: [seed]}}
job_logging:
  handlers:
    file:
      filename: \${hydra.runtime.output_dir}/\${hydra.job.name}.txt
callbacks:
  spy: {_target_: seen.Spy, label: [1.0, '\${seed}']}
`,
  "conf/hydra/job_logging/own.yaml": `
version: 1
formatters: {bare: {format: 'own %(message)s'}}
handlers: {file: {class: logging.FileHandler, formatter: bare}}
root: {level: WARNING, handlers: [file]}
`,
};

/** What the program noted under each, which must agree, and the folder of the run or sweep. */
async function both(overrides, exitCode = 0) {
  const cwd = folder(FILES);
  const env = { SEEN: join(folder(), "seen") };
  const taken = () => {
    const lines = readFileSync(env.SEEN, "utf8").trim().split("\n");
    rmSync(env.SEEN);
    return lines.map((line) => JSON.parse(line));
  };
  const alone = await execa(devPython, ["train.py", ...overrides], { cwd, env, reject: false });
  expect(alone.exitCode, alone.stderr).toBe(exitCode);
  const expected = taken();
  const ours = await recipe(cwd, ["run", "app", ...overrides, "--run-dir", "run"], { env, all: true });
  expect(ours.exitCode, ours.all).toBe(exitCode);
  expect(taken()).toEqual(expected);
  return { cwd, env, taken, seen: expected, run: join(cwd, "run"), output: ours.all };
}

const eventsOf = (run) =>
  readFileSync(join(run, "attempts/0/events/rank-0.jsonl"), "utf8")
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));

test("a single run has Hydra's job, logging, callbacks, references and compose, and its result is recorded", async () => {
  const { seen, run, output } = await both(["model=big", "seed=3", "lr=1e-3", "hydra.verbose=chatty"]);
  expect(seen).toContainEqual(["follows", "width-99", 99]);
  expect(seen[0]).toEqual(["run start", "[1.0, 3]", "lr-1e-3_model-big"]);
  expect(readFileSync(join(run, "fit-2.txt"), "utf8")).toContain("in the log");
  expect(eventsOf(run)).toMatchObject([{ type: "result", value: 0.002 }]);
  expect(output.match(/^note: \S+/gm)).toEqual(["note: never_read"]);
});

test.for([
  [["hydra/job_logging=own", "hydra.job.name=typed", "hydra.job.chdir=false", "++hydra.job.env_set.FLAG=2.0"]],
  [
    [
      "hydra/job_logging=default",
      "hydra.verbose=true",
      "hydra.job_logging.root.handlers=[file]",
      "~hydra.callbacks.spy",
    ],
  ],
])("the command line changes the settings as it does Hydra's: %s", async ([overrides]) => {
  expect((await both(overrides)).seen.map(([name]) => name)).toContain("logging");
});

test("a tree sweeps by itself, in Hydra's order, and its callbacks hear of the sweep once", async () => {
  const { seen, run, cwd, env, taken } = await both(["search=grid", "model=small,big", "seed=7"]);
  expect(seen.filter(([name]) => /run/.test(name))).toEqual([["multirun start"], ["multirun end"]]);
  const points = readdirSync(run).map((name) => join(run, name));
  expect(points.map((point) => eventsOf(point)[0].value)).toEqual([0.002, 0.002, 4, 4]);

  await recipe(cwd, ["rerun", points[2], "--run-dir", "again"], { env });
  expect(taken()).toContainEqual(seen.filter(([name]) => name === "job")[2]);
});

test("a sweep with a failed point does not end for its callbacks, and that point has no result", async () => {
  const { seen, run } = await both(["-m", "lr=1,13"], 1);
  expect(seen.at(-1)).toEqual(["job end", "FAILED"]);
  expect(eventsOf(join(run, readdirSync(run)[1])).map(({ type }) => type)).toEqual(["error"]);
});

test("the job's script asks Slurm for what submitit's asks for", async () => {
  const settings = {
    ...{ timeout_min: 90, nodes: 2, tasks_per_node: 4, gpus_per_node: 4, cpus_per_task: 3, mem_gb: 64 },
    ...{ partition: "gpu", account: "lab", qos: "high", constraint: "a100", exclude: "n7", comment: "hello" },
    ...{ mem_per_gpu: "8G", signal_delay_s: 30, array_parallelism: 2 },
  };
  const overrides = [
    ...["-m", "lr=1,2,3", "hydra/launcher=submitit_slurm", "+hydra.launcher.additional_parameters.mail_type=END"],
    ...Object.entries(settings).map(([key, value]) => `hydra.launcher.${key}=${value}`),
  ];
  // These stand in for Slurm, so that submitit writes its script and gets no further.
  const fake = folder({ sbatch: '#!/bin/sh\ncp "$1" "$(dirname "$0")/script"; exit 1', srun: "#!/bin/sh\nexit 1" });
  await execa("chmod", ["+x", "sbatch", "srun"], { cwd: fake });
  const cwd = folder(FILES);
  const env = { SEEN: join(fake, "seen"), PATH: `${fake}:${process.env.PATH}` };
  const alone = await execa(devPython, ["train.py", ...overrides], { cwd, env, reject: false });
  expect(existsSync(join(fake, "script")), alone.stderr).toBe(true);

  const directives = (script) =>
    Object.fromEntries([...script.matchAll(/^#SBATCH --(.*?)=(.*)/gm)].map((m) => m.slice(1)));
  const { error, output, wckey, "job-name": _, ...theirs } = directives(readFileSync(join(fake, "script"), "utf8"));
  const ours = directives((await recipe(cwd, ["run", "app", ...overrides, "--on", "lab", "--dry-run"])).stdout);
  expect(theirs).toMatchObject({ time: "90", mem: "64GB", signal: "USR2@30" });
  expect(ours).toMatchObject({ ...theirs, time: "01:30:00", mem: "64G", signal: "B:USR1@30" });
});
