import { cpSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { compile, compileSweep } from "../../src/compile/compile.ts";
import { sweepsUnasked } from "../../src/compile/hydra-sweep.ts";
import { diffPlans } from "../../src/diff/plans.ts";
import { hydraRecipe } from "../../src/index.ts";
import { folder, recipe, root } from "../support/cli.ts";
import { refusal } from "../support/plans.ts";

function app(files, options = {}) {
  const dir = folder(typeof files === "string" ? { "config.yaml": files } : files);
  return hydraRecipe({ config: join(dir, "config.yaml"), script: "train.py", hydra_settings: true, ...options });
}

const changes = (before, after) => diffPlans(before, after).changes.map(({ path, impact }) => `${path}: ${impact}`);

const SLURM = `defaults: [_self_, {override hydra/launcher: submitit_slurm}]
gpus: 4
machines: \${hydra:launcher.nodes}
hydra:
  launcher:
    gpus_per_node: \${gpus}
    partition: gpu
    mem_gb: 64
`;

test("a published-style tree keeps its logging, and nothing is said of what changes nothing", () => {
  const project = folder();
  cpSync(join(root, "tests/fixtures/template"), project, { recursive: true });
  const template = hydraRecipe({ config: join(project, "configs/train.yaml"), script: "t.py", hydra_settings: true });
  const plan = compile(template, ["debug=default", "hydra.job_logging.root.level=WARNING", "hydra.help.app_name=x"]);
  expect(plan.task.hydra).toEqual({
    groups: { "hydra/hydra_logging": "colorlog", "hydra/job_logging": "colorlog" },
    job: {},
    verbose: true,
    overrides: ["hydra.job_logging.root.level=WARNING"],
  });
  expect(plan.task.chdir).toBe(true);
  expect(plan.derived).toEqual({});
});

test("submitit's settings become our launcher's, with their origins", () => {
  const plan = compile(app(SLURM), [
    "hydra.launcher.gres=gpu:a100:4",
    "hydra.launcher.max_num_timeout=3",
    "hydra.launcher.setup=['module load cuda']",
    "+hydra.launcher.additional_parameters={mail_type:END,gres:nvme}",
  ]);
  expect(plan.launcher).toMatchObject({
    gpus_per_node: 4,
    nproc_per_node: 1,
    partition: "gpu",
    mem: "64G",
    time: "60m",
    max_requeues: 3,
    setup: ["module load cuda"],
    sbatch: { gres: "nvme", "mail-type": "END" },
  });
  expect(plan.meta.keys["launcher.mem"].origins).toEqual([{ from: expect.stringMatching(/yaml:8$/), value: '"64G"' }]);
  expect(compile(app(SLURM)).launcher).not.toHaveProperty("max_requeues");
  expect(compile(app(SLURM), ["hydra/launcher=basic"]).launcher).not.toHaveProperty("partition");
});

test.for([
  ["defaults: [submitit_slurm]\nqos: high", "lab"],
  ["_target_: hydra_plugins.hydra_submitit_launcher.submitit_launcher.SlurmLauncher\nqos: high", "lab"],
  ["# @package _global_\ndefaults: [submitit_slurm]\nhydra: {launcher: {qos: high}}", "lab"],
  ["qos: high", "submitit_slurm"],
])("a launcher in a file of the tree's own is read: %s", ([text, name]) => {
  const files = { "config.yaml": "a: 1", [`hydra/launcher/${name}.yaml`]: text };
  const plan = compile(app(files), [`hydra/launcher=${name}`]);
  expect([plan.task.hydra.launcher.name, plan.launcher.qos]).toEqual(["submitit_slurm", "high"]);
});

test("the recipe's launcher beats the tree, the later override beats both, and the config follows", () => {
  const own = app(SLURM, { launcher: { partition: "mine", time: "3h" } });
  const outcome = (...overrides) => {
    const { launcher, config } = compile(own, overrides);
    return [launcher.partition, launcher.time, launcher.nodes, config.machines];
  };
  expect(outcome()).toEqual(["mine", "3h", 1, 1]);
  expect(outcome("hydra.launcher.partition=typed", "launcher.nodes=3")).toEqual(["typed", "3h", 3, 3]);
  expect(outcome("launcher.nodes=3", "hydra.launcher.nodes=2")).toEqual(["mine", "3h", 2, 2]);
  expect(outcome("hydra.launcher.nodes=2", "launcher.nodes=3")).toEqual(["mine", "3h", 3, 3]);
});

test("diff sees each setting once, with its impact, and where a job runs is no part of its hash", () => {
  const tree = app(`${SLURM}  job: {env_set: {A: 1}}\ncopy: \${gpus}`);
  const after = (...overrides) => changes(compile(tree), compile(tree, overrides));
  expect(after("hydra.launcher.partition=cpu")).toEqual(["launcher.partition: resources"]);
  expect(after("hydra.launcher.array_parallelism=2")).toEqual(["task.hydra.launcher.array_parallelism: resources"]);
  expect(after("hydra.job.env_set.A=2")).toEqual(["task.hydra.job.env_set.A: numerics"]);
  expect(after("hydra.verbose=true")).toEqual(["task.hydra.verbose: cosmetic"]);
  expect(after("hydra/job_logging=stdout")).toEqual(["task.hydra.groups.hydra/job_logging: cosmetic"]);
  expect(after("copy=4")).toEqual([]);
  expect(compile(tree, ["hydra.launcher.partition=cpu"]).hash).toBe(compile(tree).hash);
});

test("hydra.mode and hydra.sweeper.params sweep, and each point has its number", () => {
  const tree = app({
    "config.yaml": "defaults: [{model: '???'}, {search: null}]\nlr: 1\nrates: 1,2\nseed: ${hydra:job.num}",
    "model/a.yaml": "",
    "model/b.yaml": "",
    "search/grid.yaml":
      "# @package _global_\nhydra: {mode: MULTIRUN, sweeper: {params: {lr: '${rates}', model: glob(*)}}}",
  });
  expect(sweepsUnasked(tree, [])).toBe(false);
  expect(sweepsUnasked(tree, ["search=grid", "lr=3,4"])).toBe(true);
  expect(sweepsUnasked(tree, ["search=grid", "hydra.mode=RUN"])).toBe(false);
  const { plans, varied } = compileSweep(tree, ["search=grid"]);
  expect(varied.map(String)).toEqual(["lr=1,model=a", "lr=1,model=b", "lr=2,model=a", "lr=2,model=b"]);
  expect(plans.map(({ config }) => config.seed)).toEqual([0, 1, 2, 3]);
  expect(compile(tree, plans[3].overrides).hash).toBe(plans[3].hash);
  expect(compileSweep(tree, ["search=grid", "lr=5"]).varied).toEqual([["model=a"], ["model=b"]]);
  const unswept = (...overrides) => compile(tree, ["search=grid", "model=a", ...overrides]);
  expect(changes(unswept(), unswept("hydra.sweeper.params.lr='7,8'"))).toEqual(["task.hydra.multirun.lr: numerics"]);
});

test.for([
  [
    "",
    "hydra.job.nme=x",
    "hydra.job.nme  (hydra.job.nme=x)\n    is not a setting that recipe honours. Did you mean name?",
  ],
  ["hydra: {sweep: {mode: '777'}}", "a=1", "hydra.sweep.mode"],
  ["hydra: {mode: multirun}", "a=1", "must be RUN or MULTIRUN"],
  ["hydra: {job: 3}", "a=1", "must be a mapping"],
  ["hydra: {job: {env_set: {A: [1]}}}", "a=1", "values are text or numbers"],
  ["hydra: {launcher: {partition: gpu}}", "a=1", "override hydra/launcher: submitit_slurm"],
  ["", "hydra.launcher.partition=gpu", "Add hydra/launcher=submitit_slurm"],
  ["", "hydra.run.dir=out", "pass --run-dir DIR"],
  ["", "hydra/launcher=joblib", "the launcher joblib is not supported"],
  ["", "hydra/sweeper=ax", "the sweeper ax is not supported"],
  ["", "hydra/env=site", "the tree has no file hydra/env/site.yaml"],
  ["", "hydra.verbose=true,false", "this is a sweep"],
  [SLURM, "hydra.launcher.partiton=x", "Did you mean partition?"],
  [SLURM, "hydra.launcher.qos=${pick:1}", "is needed before the job starts"],
  [SLURM, "hydra.launcher.nodes=0", "launcher.nodes = 0  (hydra.launcher.nodes=0)"],
])("what would be ignored is refused by name: $1", ([yaml, override, message]) => {
  expect(refusal(() => compile(app(`a: 0\n${yaml}`), [override]))).toContain(message);
});

test.for(["launcher: joblib", "sweeper: ax"])("a tree's %s is refused only where Hydra would use it", (choice) => {
  const [kind, name] = choice.split(": ");
  const tree = app(`defaults: [{override hydra/${choice}}]\na: 0\nhydra: {${kind}: {n: 2}}`);
  expect(compile(tree).derived).toEqual({});
  expect(refusal(() => compile(tree, ["hydra.mode=MULTIRUN"]))).toContain(`the ${kind} ${name} is not supported`);
  expect(refusal(() => compileSweep(tree, ["a=1,2"]))).toContain(`the ${kind} ${name} is not supported`);
});

test("a dangling reference is kept with a note, unless the launch needs it or the recipe lacks the option", () => {
  const yaml = "width: 1\nspare: ${widht}\nfollower: x${spare}";
  const plan = compile(app(yaml));
  expect(plan.config).toEqual({ width: 1, spare: "${widht}", follower: "x${spare}" });
  expect(plan.derived.notices).toEqual([
    expect.stringMatching(/^spare \(.*yaml:2\) refers to widht, .* Did you mean width\? .* if the program reads it\.$/),
  ]);
  expect(refusal(() => compile(app(yaml, { launcher: { qos: "${absent}" } })))).toContain("refers to absent");
  expect(refusal(() => compile(app(yaml, { hydra_settings: false })))).toContain("refers to widht");
});

test("the job gets back the references that OmegaConf can resolve there", () => {
  const yaml = `a: 1
list: [0, '\${a}']
chosen: \${oc.select:absent,2}
ours: \${a}-\${launcher.nodes}
selected: \${oc.select:launcher.nodes}
computed: \${twice:\${a}}
late: \${cluster:\${name}}
name: data
plain: \${oc.env:HOME}`;
  const { task, config } = compile(app(yaml, { resolvers: { twice: (a) => 2 * a } }));
  expect(config.list).toEqual([0, 1]);
  expect(task.references).toEqual([
    { path: ["chosen"], text: "${oc.select:absent,2}" },
    { path: ["list", "1"], text: "${a}" },
  ]);
});

test("a program whose output folder is the project stays there", () => {
  const chdir = (dir) => compile(app(`hydra: {run: {dir: '${dir}'}, job: {chdir: true}}`)).task.chdir;
  expect([".", "./", "${hydra:runtime.cwd}", "./out"].map(chdir)).toEqual([false, false, false, true]);
});

test("a tree that chooses submitit_slurm runs only where it is told to, with its settings in the job's script", async () => {
  const cwd = folder({
    "recipe.yaml": "clusters: {lab: {dir: /scratch/me, setup: [echo site]}}",
    "train.py": "",
    "config.yaml": `${SLURM}    array_parallelism: 2\n    setup: ['echo \\\${HOME}']\n  mode: MULTIRUN\nlr: 0`,
    "recipes/app.ts": `import { hydraRecipe } from "recipe-run";
      export default hydraRecipe({ config: "config.yaml", script: "train.py", hydra_settings: true });`,
  });
  const unasked = await recipe(cwd, ["run", "app", "gpus=0"]);
  expect([unasked.exitCode, unasked.stderr]).toEqual([2, expect.stringContaining("Add --on lab to submit it")]);
  const { stdout } = await recipe(cwd, ["run", "app", "lr=1,2,3", "--on", "lab", "--dry-run"]);
  for (const line of ["--array=0-2%2", "--partition=gpu", "--ntasks-per-node=1", "echo site\necho ${HOME}\n"]) {
    expect(stdout).toContain(line);
  }
});
