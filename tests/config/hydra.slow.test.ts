import { cpSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import fc from "fast-check";
import { expect, test } from "vitest";
import { isRecipeError } from "../../src/base/errors.ts";
import { compile, compileSweep } from "../../src/compile/compile.ts";
import { toWritten } from "../../src/config/override/written.ts";
import { toTemplates } from "../../src/config/reference/late.ts";
import { floatText, isInteger, isNumeric, mapLeaves } from "../../src/config/values.ts";
import { resolvedPlan } from "../../src/plan/late-values.ts";
import { configYaml, exactConfig } from "../../src/plan/plan-file.ts";
import { devPython, folder, root } from "../support/cli.ts";
import { conformance, load, loadYaml } from "../support/plans.ts";
import { anyValue } from "../support/values.ts";

const env = { PROJECT_ROOT: "/root", LIST: "[1, 2.0, {a: null}]", WORD: "007" };

async function askHydra(questions) {
  const file = join(folder({ "questions.json": JSON.stringify(questions) }), "questions.json");
  const { stdout } = await execa(devPython, [join(root, "tests/config/hydra_peer.py"), file], { env });
  return stdout.split("\n").map((line) => JSON.parse(line));
}

const tagged = (value) =>
  mapLeaves(value, (leaf) =>
    isInteger(leaf) ? { int: `${leaf}` } : isNumeric(leaf) ? { float: floatText(Number(leaf)) } : leaf,
  );
const resolved = (plan) => tagged(exactConfig(resolvedPlan(plan, { env, runDir: "/run", projectDir: "/project" })));

async function ourAnswer({ dir, name, overrides, sweep }) {
  try {
    const recipe = await load(dir, `${name}.yaml`);
    return sweep ? compileSweep(recipe, overrides).plans.map(resolved) : resolved(compile(recipe, overrides));
  } catch (error) {
    if (isRecipeError(error)) return "refused";
    throw error;
  }
}

/** With `lenient`, we may accept what Hydra refuses. */
async function expectAgreement(questions, { lenient = false } = {}) {
  const theirs = await askHydra(questions);
  for (const [index, question] of questions.entries()) {
    const ours = await ourAnswer(question);
    if (!lenient || theirs[index] !== "refused")
      expect.soft(ours, question.overrides.join("  ")).toEqual(theirs[index]);
  }
  return theirs.filter((answer) => answer !== "refused").length;
}

const onBase = (overrides, more = {}) => ({ dir: conformance, name: "base", overrides, ...more });
const lines = (text) =>
  text
    .replaceAll("%", "$")
    .trim()
    .split("\n")
    .map((line) => line.trim().split("  "));

test("overrides, references and sweeps of our own give what Hydra gives", async () => {
  // Each % stands for a dollar sign, which JavaScript would read here.
  const single = lines(String.raw`
    seed=1.  note=-inf  name=NaN  pick=1E+2  debug=99999999999999999999
    note=[[],{},[[1]],{a:{b:[]}}]  name=a\=b\(c\)  pick=$
    note=[ 1 , a b , 'c' ]  +x={ a : 1 , b c : d }
    note='a\\\'b'  name="\\\\"  pick='\\a'
    note=float(1)  seed=int(-2.9)  name=str(true)  debug=bool('FALSE')  pick=str(-0)
    note=sort([b,a,C],reverse=true)  seed=int(value=1e3)  pick=sort(list=[[2],[1,5],[1]])
    note=%{data.mix[1].src}_%{data.mix.0.w}  +x.y.z=%{...seed}
    note=%{model}  +x=%{note.rope.base}  +y=a%{model.layers}
    note='%{oc.decode:%{oc.env:LIST}}'  name=%{oc.env:WORD}  seed='%{oc.decode:%{oc.env:WORD}}'
    note="%{oc.select:ghost,[1,'a',{b:2.0}]}"  seed=%{oc.env:UNSET_,null}
    note=%{oc.dict.keys:model.rope}  seed=%{oc.dict.values:model.rope}
    note='\\%{seed}'  name='\\\%{seed}'  pick='$%{seed}'
    optim.lr=1e16  note=a%{optim.lr}  +x=123456789012345.6  +y=b%{x}
    ~model.rope={base:10000,scaled:false}  ~optim.betas  +optim.betas=1
    model={rope:{scaled:true}}  ++data.mix.1={src:x}  ++a.b.c=[1]  a.b.c.0=2
    model.rope=1  model.rope={a:1}  model.rope.a=2
    note=%{model.dim.x}
    note=%{
    note=%{}
    note=%{oc.env:UNSET_}
    note=sort(1,reverse=1)
    +model.dim.x.y=1  ~nothing
    seed@pkg=1
    note=[a: ,b : c]
  `);
  const sweeps = lines(`
    seed=range(10,0,-4)  note=choice([1,2],{a:1})
    seed=sort(range(3),reverse=true)  +x=int(1.5,2.5)
    seed=range(stop=2)  optim.lr=range(0,1,0.25)
    seed=tag(a,b,choice(1,2))  name=sort(b,a)
    seed=range(0,3,0)
  `);
  const accepted = await expectAgreement([
    ...single.map((line) => onBase(line)),
    ...sweeps.map((line) => onBase(line, { sweep: true })),
  ]);
  expect(accepted).toBeGreaterThan(15);
});

test("whatever random value Hydra accepts, we read the same", async () => {
  const pieces = [
    ..."01._-+eE:/ a\\,[]{}'\"$",
    "inf",
    "true",
    "null",
    "\\,",
    "\\ ",
    "\\\\",
    "${seed}",
    "${optim.lr}",
    "{k:",
    "1e3",
    "int(",
    ")",
  ];
  const text = fc.array(fc.constantFrom(...pieces), { minLength: 1, maxLength: 5 }).map((parts) => parts.join(""));
  const texts = [...new Set(fc.sample(text, { seed: 1, numRuns: 400 }))];
  expect(
    await expectAgreement(
      texts.map((value) => onBase([`note=${value}`])),
      { lenient: true },
    ),
  ).toBeGreaterThan(40);
});

test("a published-style tree composes as in Hydra", async () => {
  const dir = join(folder(), "configs");
  cpSync(join(root, "tests/fixtures/template/configs"), dir, { recursive: true });
  // Hydra would need the colorlog plugin.
  rmSync(join(dir, "hydra/default.yaml"));
  writeFileSync(join(dir, "hydra/default.yaml"), "job:\n  chdir: true\n");
  const overrides = lines(`
    seed=1
    experiment=wide  trainer.devices=2  logger=csv
    experiment=wide  debug=limit  ~extras
    logger=[csv,board]  callbacks=none  +trainer@second=ddp
    +model@teacher=mlp  teacher.net.width=8  tags=[a]
    callbacks=early_stopping
    +trainer=ddp
    ~trainer=ddp
  `);
  const questions = overrides.map((line) => ({ dir, name: "train", overrides: line }));
  expect(
    await expectAgreement([
      ...questions,
      { dir, name: "train", overrides: ["logger=glob(*,exclude=many)"], sweep: true },
    ]),
  ).toBe(6);
});

test("packages, nested defaults and interpolated choices compose as in Hydra", async () => {
  const dir = folder({
    "a.yaml":
      "defaults:\n  - db: x\n  - app: y\n  - both: ${db}_${app}\n  - sub/file\n  - sub/file@other.place\n  - db@_global_.g: x\n  - _self_\ncopy: ${db}\n",
    "b.yaml": "defaults:\n  - a\n  - _self_\ncopy: {extra: 1}\n",
    "db/x.yaml": "defaults:\n  - engine: e\n  - engine@_group_.twin: f\n  - /app@up: y\nn: 1\n",
    "db/z.yaml": "# @package _global_.moved\ndefaults:\n  - _self_\n  - engine: e\nn: 2\n",
    "db/engine/e.yaml": "e: 1\n",
    "db/engine/f.yaml": "f: 1\n",
    "app/y.yaml": "y: 1\n",
    "both/x_y.yaml": "xy: 1\n",
    "both/z_y.yaml": "zy: 1\n",
    "sub/file.yaml": "defaults:\n  - near\nfile: 1\n",
    "sub/near.yaml": "near: 1\n",
  });
  const cases = [
    ["a"],
    ["b"],
    ["a", "db=z"],
    ["a", "db/engine=f"],
    ["a", "db=z", "db/engine@moved.engine=f"],
    ["a", "~app@db.up"],
    ["a", "+db/engine=f"],
  ];
  const questions = cases.map(([name, ...overrides]) => ({ dir, name, overrides }));
  expect(await expectAgreement(questions)).toBeGreaterThan(0);
});

test("YAML as people write it, and the built-in resolvers, give OmegaConf's values and types", async () => {
  const texts = readFileSync(join(conformance, "omegaconf.txt"), "utf8").split("----\n");
  const theirs = await askHydra(texts.map((yaml) => ({ yaml })));
  expect(theirs).not.toContain("refused");
  for (const [index, text] of texts.entries()) {
    expect.soft(resolved(compile(await loadYaml(text))), text).toEqual(theirs[index]);
  }
});

test("config.yaml reads back in OmegaConf with the same values and types", async () => {
  const recipe = await loadYaml("");
  const values = [1e-8, "no", "${x}", "12:30:00", "=", "1_000", ...fc.sample(anyValue, { seed: 3, numRuns: 300 })];
  const plans = values.map((value) => compile(recipe, [`+a=${toWritten(toTemplates(value)).source}`, "+one=1.0"]));
  const answers = await askHydra(await Promise.all(plans.map(async (plan) => ({ yaml: configYaml(plan) }))));
  expect(answers).toEqual(values.map((a) => ({ a: tagged(a), one: { float: "1.0" } })));
});
