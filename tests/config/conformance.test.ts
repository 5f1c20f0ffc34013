import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { compile, compileSweep } from "../../src/compile/compile.ts";
import { stringifyJson } from "../../src/config/json.ts";
import { resolvedPlan } from "../../src/plan/late-values.ts";
import { exactConfig } from "../../src/plan/plan-file.ts";
import { folder, recipe } from "../support/cli.ts";
import { conformance, linesOf, load, refusal } from "../support/plans.ts";

/** Reads floats as tagged text, so that 6.0 differs from 6. */
const parseTyped = (json) =>
  JSON.parse(
    json.replace(/"(?:[^"\\]|\\.)*"|-?\d[\d.e+-]*/g, (token) =>
      /^[^"]*[.e]/.test(token) && token[0] !== '"' ? `"float ${Number(token)}"` : token,
    ),
  );
const casesOf = (file) => linesOf(file).map((line) => ({ ...JSON.parse(line), expect: parseTyped(line).expect }));
const resolved = (plan, env = {}) => parseTyped(stringifyJson(exactConfig(resolvedPlan(plan, { env }))));
const base = await load(conformance, "base.yaml");

const runners = {
  "overrides.jsonl": async (item) => () => resolved(compile(base, item.overrides), item.env),
  "sweeps.jsonl": async (item) => () => compileSweep(base, item.overrides).plans.map((plan) => resolved(plan)),
  "compose.jsonl": async (item) => {
    const tree = await load(folder(item.files), item.config);
    return () => resolved(compile(tree, item.overrides));
  },
};

/** Our answer where Hydra's is a quirk: part of the config (or of each point's), or the words of a refusal. */
const answers = {
  "debug=no": { debug: false },
  "debug=on": { debug: true },
  "seed=~": "~ is ambiguous",
  "data.path=https://example.org/a?b=c": { data: { path: "https://example.org/a?b=c" } },
  "name=run#4": { name: "run#4" },
  "name=a;b": { name: "a;b" },
  "name=wow!": { name: "wow!" },
  "name=<tag>": { name: "<tag>" },
  "name=模型": { name: "模型" },
  "name= 'spaced out' ": { name: "spaced out" },
  "+extra={k:1,k:2}": "the key k is given twice",
  "+extra={'k':1}": { extra: { k: 1 } },
  "model.layers.-1=9": { model: { layers: [2, 4, 9] } },
  "~model.layers.0": { model: { layers: [4, 6] } },
  "+note=hello": { note: "hello" },
  "+model.rope={base:1}": { model: { rope: { base: 1, scaled: false } } },
  "+seed.sub=1": "base.yaml:2), which has no keys",
  "name=n_${note}": { name: "n_None" },
  "note=R${model.rope}": { note: "R{'base': 10000, 'scaled': False}" },
  "note=${oc.env:RECIPE_T_UNSET,true}": { note: "True" },
  "name=str(3.10)": { name: "3.10" },
  "seed=1=2": { seed: "1=2" },
  "+clé=1": { clé: 1 },

  "optim.lr=range(0.1,0.5,0.1)": [0.1, 0.2, 0.3, 0.4].map((lr) => ({ optim: { lr: `float ${lr}` } })),
  "optim.lr=range(1e-4,4e-4,1e-4)": [1e-4, 2e-4, 3e-4].map((lr) => ({ optim: { lr: `float ${lr}` } })),
  "seed=range(3,3)": "this range is empty",
  "name=str(choice(1,2.50,true))": [{ name: "1" }, { name: "2.50" }, { name: "true" }],
  "seed=int(range(0.5,4.5,1.5))": [{ seed: 0 }, { seed: 2 }, { seed: 3 }],
  "seed=1,2 seed=3,4": "would undo the sweep seed=1,2",
  "seed=1,2 model.dim=8,16 seed=5": "would undo the sweep seed=1,2",

  "model.attn=gqa": "is written with a slash: model/attn=gqa",
  "site=lba": "has no option lba. Did you mean lab?",
  "site=null": {},
  "+experiment=scale": { steps: 9000, run: "d4096" },
  "a @package header below an ordinary comment is silently ignored": { net: { dim: 256 } },
  "the misspelling __global__ happens to act as _global_; published config trees rely on it": { dim: 256 },
  "_group_ in a header becomes a literal key": { model: { dim: 256 } },
  "YAML 1.1 octal: 010 is 8": 'config.yaml:1: 010 is ambiguous: Hydra reads it as octal. Write 8, 10 or "010"',
  "YAML 1.1 base 60: 12:30:00 is 45000": { limit: "12:30:00", short: "4:00" },
};

describe.each(Object.keys(runners))("%s", (file) => {
  const cases = casesOf(file).map((item, index) => ({ ...item, title: `${index + 1} ${item.overrides.join(" ")}` }));

  test.each(cases.filter((item) => !item.quirk))("gives Hydra's answer to case $title", async (item) => {
    const run = await runners[file](item);
    if (item.error) expect(refusal(run)).not.toBe("");
    else expect(run()).toEqual(item.expect);
  });

  test.each(cases.filter((item) => item.quirk))("does what was meant, or refuses, in quirk $title", async (item) => {
    const run = await runners[file](item);
    const answer = answers[item.overrides.join(" ") || item.quirk];
    expect(answer).toBeDefined();
    if (typeof answer === "string") expect(refusal(run)).toContain(answer);
    else if (Object.keys(answer).length === 0) expect(run()).toEqual({});
    else expect(run()).toMatchObject(answer);
  });
});

test("the command gives the same answers, a case of each sort", async () => {
  const cases = casesOf("overrides.jsonl");
  const sample = [
    "optim.lr=7e2",
    "note='\\${seed}'",
    "note='${oc.decode:${oc.env:RECIPE_T_SET}}'",
    "--seed=1",
    "seed=???",
  ];
  for (const text of sample) {
    const item = cases.find(({ overrides }) => overrides.join() === text);
    const args = ["plan", join(conformance, "base.yaml"), text, "--resolve", "--json"];
    const { exitCode, stdout } = await recipe(folder(), args, { env: item.env });
    expect(exitCode, text).toBe(item.error ? 2 : 0);
    if (!item.error) expect(parseTyped(stdout).config).toEqual(item.expect);
  }
});
