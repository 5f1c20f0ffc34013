import { cpSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { callbacksOf, compile, groupsOf } from "../../src/compile/compile.ts";
import { hydraRecipe } from "../../src/index.ts";
import { checkLateValues } from "../../src/plan/late-values.ts";
import { configYaml } from "../../src/plan/plan-file.ts";
import { sourceOf } from "../../src/recipe/load/load.ts";
import { folder, root } from "../support/cli.ts";
import { load, loadYaml, refusal } from "../support/plans.ts";

const project = folder({
  "recipe.yaml": "",
  "recipes/app.ts": `import { hydraRecipe } from "recipe-run";
export default hydraRecipe({
  config: "configs/train.yaml",
  script: "src/train.py",
  launcher: { nodes: "\${trainer.num_nodes}", gpus_per_node: "\${trainer.devices}" },
  resume: ["ckpt_path=\${run:last_checkpoint}"],
  impact: { "logger.*": "cosmetic" },
});`,
});
cpSync(join(root, "tests/fixtures/template"), project, { recursive: true });
const tree = await load(project, "configs/train.yaml");
const app = await load(project, "app");

/** A recipe over one file. */
const over = (yaml, options = {}) => hydraRecipe({ config: join(folder({ "c.yaml": yaml }), "c.yaml"), ...options });

test("a published-style tree composes, with late values kept and Hydra's own settings set aside in one notice", () => {
  const plan = compile(tree, ["experiment=wide", "hydra.run.dir=out", "hydra/launcher=submitit_slurm"]);
  expect(plan.config).toMatchObject({
    trainer: { strategy: "ddp", devices: 4, default_root_dir: "${hydra:runtime.output_dir}" },
    data: { data_dir: "${oc.env:PROJECT_ROOT}/data/", splits: [55_000, 5000, 10_000] },
    logger: { csv: { name: "mlp" }, board: { save_dir: "${hydra:runtime.output_dir}/board/" } },
    callbacks: { early_stopping: { monitor: "val/acc" } },
  });
  expect(plan.config).not.toHaveProperty("hydra");
  expect(plan.task).toBeNull();
  expect(plan.derived.notices).toEqual([
    "Hydra's own settings were set aside: hydra/hydra_logging, hydra/job_logging, hydra/launcher, hydra.run, hydra.sweep, hydra.run.dir.",
  ]);
  expect(plan.meta.keys["model.net.width"].origins).toEqual([
    { from: "configs/model/mlp.yaml:9", value: "64" },
    { from: "configs/experiment/wide.yaml:13", value: "512" },
  ]);
});

test("a sweeper is refused by name, from a file or the command line", () => {
  expect(refusal(() => compile(tree, ["hparams_search=optuna"]))).toMatch(
    /optuna.yaml:3: the sweeper optuna is not supported/,
  );
  expect(refusal(() => compile(tree, ["hydra/sweeper=ax"]))).toContain("the sweeper ax is not supported");
});

test("a Hydra program's task holds its choices, chdir and resume, and the launcher follows the config", () => {
  const plan = compile(app, ["trainer=ddp", "trainer.num_nodes=2", "logger=csv"]);
  expect(plan.launcher).toMatchObject({ nodes: 2, gpus_per_node: 4 });
  expect(plan.task).toMatchObject({
    kind: "hydra",
    script: "src/train.py",
    config_name: "train",
    choices: { trainer: "ddp", model: "mlp", experiment: null },
    chdir: true,
    resume: [{ path: ["ckpt_path"], value: "${run:last_checkpoint}" }],
  });
  expect(plan.meta.keys["logger.csv.name"].impact).toBe("cosmetic");
  expect(compile(app, ["hydra.job.chdir=false"]).task.chdir).toBe(false);
  expect(sourceOf(app).inputs).toContain(join(project, "configs/trainer/ddp.yaml"));
  expect(groupsOf(app)).toMatchObject({ trainer: ["ddp", "default"], experiment: ["wide"] });
  // The program may set the variable itself before it reads the key.
  expect(() => checkLateValues(plan, { env: {} })).not.toThrow();
});

test("a reference to a key that resume sets is left to the program, and a mistyped one is refused now", () => {
  expect(compile(app).config.model.resume_from).toBe("${ckpt_path}");
  expect(compile(tree).config.model.resume_from).toBeNull();
  expect(refusal(() => compile(over("ckpt: null", { script: "a.py", resume: ["ckp=x"] })))).toContain(
    "Did you mean ckpt?",
  );
});

test("integer keys stay integers, through references too", async () => {
  const plan = compile(app, ["+ids={7:a}"]);
  expect(plan.task.integer_keys.map((path) => path.join("."))).toEqual([
    "data.labels.0",
    "data.labels.1",
    "ids.7",
    "model.net.labels.0",
    "model.net.labels.1",
  ]);
  expect(configYaml(plan)).toContain('  labels:\n    0: zero\n    1: one\n    "2": two\n');
});

const open = "a: ???\nb: ${a}\nn: 2\nsub: {m: 3, c: '${mul:${.m},${n}}'}\nd: x${n}${sub.c}\ne: ${sub}\n";
const asWritten = { a: "???", b: "${a}", n: 2, sub: { m: 3, c: "${mul:${.m},${n}}" }, d: "x2${sub.c}", e: "${sub}" };

test("??? and Python's resolvers are refused, unless they are allowed or a Hydra program will read them", () => {
  expect(refusal(() => compile(over(open)))).toMatch(/2 problems.*--allow-missing.*unknown resolver mul/s);
  expect(compile(over(open), [], { allowMissing: true }).config).toEqual(asWritten);
  expect(compile(over(open, { module: "app" })).config).toEqual(asWritten);
  expect(compile(over(open, { module: "app" })).derived.notices[0]).toContain("Left as ???");
});

test("listed resolvers pass through and catch the typos, and functions compute at compile time", () => {
  expect(compile(over(open, { resolvers: ["mul"] }), ["a=1"]).config.sub.c).toBe(asWritten.sub.c);
  expect(refusal(() => compile(over("a: ${mull:1}", { script: "a.py", resolvers: ["mul"] })))).toContain(
    "Did you mean mul?",
  );
  expect(compile(over(open, { resolvers: { mul: (x, y) => x * y } }), ["a=1"]).config.d).toBe("x26");
});

test("layers choose a tree's options and change its values, and its own callbacks and launcher keys stay its own", () => {
  const variant = app.with("trainer=ddp", { callbacks: { checkpoint: { save_top_k: 3 } } });
  expect(compile(variant).config).toMatchObject({
    trainer: { devices: 4 },
    callbacks: { checkpoint: { save_top_k: 3 } },
  });
  expect(compile(variant, ["trainer=default"]).config.trainer.devices).toBe(1);
  const plan = compile(over("launcher: {nodes: 3}", { launcher: { nodes: "${launcher.nodes}" } }), [
    "launcher.nodes=4",
  ]);
  expect([plan.config.launcher.nodes, plan.launcher.nodes]).toEqual([4, 4]);
});

test("callbacks are found where the tree is not", () => {
  const callback = { name: "c", options: {}, createHooks: () => ({}) };
  expect(callbacksOf(hydraRecipe({ config: "gone.yaml" }).with("model=a", { callbacks: [callback] }), ["x=1"])).toEqual(
    [callback],
  );
});

test("hydra.searchpath adds folders, relative to the project", async () => {
  const dir = folder({
    "recipe.yaml": "",
    "conf/config.yaml": "defaults:\n  - site: lab\nhydra:\n  searchpath: [file://more, pkg://absent]\n",
    "more/site/lab.yaml": "gpus: 8",
  });
  const plan = compile(await load(join(dir, "conf"), "config.yaml"));
  expect(plan.config).toEqual({ site: { gpus: 8 } });
  expect(plan.derived.notices[0]).toContain("pkg://absent");
});

test("folders of data and runs beside the primary file are not groups", async () => {
  const recipe = await loadYaml({
    "config.yaml": "data: a",
    "data/a.txt": "",
    "runs/x/1/config.yaml": "",
    "runs/x/1/plan.json": "",
  });
  expect(compile(recipe, ["data=b"]).config).toEqual({ data: "b" });
  expect(groupsOf(recipe)).toEqual({});
});

test.each([
  [
    { "config.yaml": "defaults: [a]", "a.yaml": "defaults: [b]", "b.yaml": "defaults: [a]" },
    [],
    "b.yaml:1: the defaults form a cycle: config -> a -> b -> a.",
  ],
  [
    { "config.yaml": "defaults:\n  - m: smal", "m/small.yaml": "" },
    [],
    "config.yaml:2: the group m has no option smal. Did you mean small?",
  ],
  [
    { "config.yaml": "defaults:\n  - m: ???", "m/small.yaml": "" },
    [],
    "choose an option, as in m=OPTION. Choose from small.",
  ],
  [{ "config.yaml": "defaults:\n  - m: ???", "m/small.yaml": "" }, ["m=smal"], "Did you mean small?"],
  [{ "config.yaml": "a: 1", "m/small.yaml": "" }, ["m=small"], "To add it, write +m=small"],
  [{ "config.yaml": "defaults: {m: small}", "m/small.yaml": "" }, [], "config.yaml:1: defaults must be a list"],
])("a broken tree is refused with its line and the way out: %#", async (files, overrides, message) => {
  const recipe = await loadYaml(files);
  expect(refusal(() => compile(recipe, overrides))).toContain(message);
});

test("an option may be a list, which its group's key then holds", async () => {
  const recipe = await loadYaml({
    "config.yaml": "defaults:\n  - steps: few\n",
    "steps/few.yaml": "- name: crop\n",
    "steps/top.yaml": "# @package _global_\n- 1\n",
  });
  expect(compile(recipe, ["steps.0.name=flip"]).config).toEqual({ steps: [{ name: "flip" }] });
  expect(refusal(() => compile(recipe, ["steps=top"]))).toContain("steps/top.yaml:2: a config file must hold keys");
});

test("a tree that is named by its folder, or without its extension, gets the file's name", async () => {
  const dir = folder({ "conf/train.yaml": "a: 1" });
  for (const name of ["conf", "conf/train"]) {
    await expect(load(dir, name)).rejects.toThrow("Did you mean the file conf/train.yaml?");
  }
});

test("a variable in a defaults list chooses an option through an override, which the plan records", async () => {
  const options = { "site/lab.yaml": "cores: 1", "site/cloud.yaml": "cores: 2" };
  const recipe = await loadYaml({ ...options, "config.yaml": "defaults:\n  - site: ${oc.env:SITE,lab}" });
  const environment = { SITE: "cloud" };
  expect(compile(recipe, [], { environment: {} }).config).toEqual({ site: { cores: 1 } });
  expect(compile(recipe, [], { environment })).toEqual(compile(recipe, ["site=cloud"]));
  expect(compile(recipe, ["site=lab"], { environment }).config).toEqual({ site: { cores: 1 } });

  const byFile = await loadYaml({ ...options, "config.yaml": "defaults:\n  - site/${oc.env:SITE,lab}" });
  expect(refusal(() => compile(byFile, [], { environment }))).toContain("SITE");
});
