import { execa } from "execa";
import { expect, test } from "vitest";
import { compile } from "../../src/compile/compile.ts";
import { parseJsonConfig } from "../../src/config/formats/json.ts";
import { parseToml } from "../../src/config/formats/toml.ts";
import { overrideWarnings } from "../../src/config/override/warnings.ts";
import { writtenValue } from "../../src/config/tree.ts";
import { showValue } from "../../src/config/values.ts";
import { planText } from "../../src/plan/plan-file.ts";
import { folder, recipe, writeFiles } from "../support/cli.ts";
import { load, refusal } from "../support/plans.ts";

const SAME = {
  "a.yaml":
    "name: ${optim.kind}\noptim:\n  kind: adam\n  clip: 1.0\n  seed: 9007199254740993\nstages:\n- lr: 5e-4\n- lr: .inf\n",
  "a.json": `{"name": "\${optim.kind}",
\t"optim": {"kind": "adam",
\t\t"clip": 1.0, "seed": 9007199254740993},
\t"stages": [{"lr": 5e-4},
\t\t{"lr": Infinity}]}`,
  "a.toml": `name = "\${optim.kind}"
optim.kind = 'adam'
optim.clip = 1.0 # a float
optim.seed = 9_007_199_254_740_993
[[stages]]
lr = 5e-4
[[stages]]
lr = inf`,
};

test.each([
  ["a.json", 3, 5],
  ["a.toml", 3, 8],
])("%s gives the plan of the same YAML, however it is saved, with its own lines", async (name, clipLine, lrLine) => {
  const dir = folder({ ...SAME, [name.toUpperCase()]: `\ufeff${SAME[name].replaceAll("\n", "\r\n")}` });
  const overrides = ["optim.kind=false", "+optim.eps=1e-8"];
  const { hash } = compile(await load(dir, "a.yaml"), overrides);
  for (const file of [name, name.toUpperCase()]) {
    const plan = compile(await load(dir, file), overrides);
    expect([plan.hash, plan.config.name]).toEqual([hash, false]);
    const origins = ["optim.clip", "stages.1.lr"].map((key) => plan.meta.keys[key].origins[0].from);
    expect(origins).toEqual([`${file}:${clipLine}`, `${file}:${lrLine}`]);
  }
});

test("beside JSON a folder is no group, and defaults and hydra are ordinary keys", async () => {
  const dir = folder({ "a.json": '{"defaults": ["x"], "hydra": 1, "model": "a"}', "model/b.yaml": "dim: 1" });
  expect(compile(await load(dir, "a.json"), ["model=b"]).config).toEqual({ defaults: ["x"], hydra: 1, model: "b" });
});

test("TOML's tables may be added to later, and its dates stay text", () => {
  const text = '[a.b]\nx = 0x10\n[[c]]\n[c.d]\n"e.f" = {g.h = [1, 2.0]}\n[a]\nday = 2024-01-02\n__proto__ = 07:30:00';
  expect(showValue(writtenValue(parseToml(text, "a.toml")))).toBe(
    '{a: {b: {x: 16}, day: "2024-01-02", __proto__: "07:30:00"}, c: [{d: {e.f: {g: {h: [1, 2.0]}}}}]}',
  );
});

test.each([
  ['{\n"a": 1,\n}', "a.json:2: JSON allows no comma before }."],
  ['{\n// why\n"a": 1}', "a.json:2: JSON has no comments."],
  ['{"a": 1\n"b": 2}', 'a.json:2: expected a comma or }, but found "b".'],
  ['{"a": 1,\n"a": 2}', "a.json:2: duplicate key a, already given at a.json:1."],
  ['{"a": True}', "a.json:1: expected a number, true, false, null or text in double quotes, but found True"],
  ["{'a': 1}", "a.json:1: expected a key in double quotes, but found 'a'."],
  ['{"a": "C:\\data"}', "Write \\\\ for a backslash"],
  ['{"a": "x\n}', "a.json:1: a quote is not closed on its line."],
  ['{"a": [1', "but the file ends."],
  ["{}\n{}", "a.json:2: expected the end of the file"],
  ["[".repeat(20_000), "nesting is over the limit of 100"],
])("bad JSON is refused with its line and cause: %#", (text, message) => {
  expect(refusal(() => parseJsonConfig(text, "a.json"))).toContain(message);
});

test.each([
  ["a = 1\nb = adam", "a.toml:2: "],
  ["[a]\nb = 1\n[a]", "a.toml:3: Defining a key multiple times"],
  [`a = ${"[".repeat(101)}${"]".repeat(101)}`, "nesting is over the limit of 100"],
  [`[${"a.".repeat(101)}a]`, "nesting is over the limit of 100"],
])("bad TOML is refused with its line: %#", (text, message) => {
  expect(refusal(() => parseToml(text, "a.toml"))).toContain(message);
});

test("diff compares formats with each other, with a stored plan of any name, and with a git ref", async () => {
  const dir = folder(SAME);
  const git = (...args) => execa("git", ["-c", "user.name=t", "-c", "user.email=t@t", ...args], { cwd: dir });
  await git("init");
  await git("add", ".");
  await git("commit", "-m", "first");
  const stored = planText(compile(await load(dir, "a.json")));
  writeFiles(dir, { "kept.json": stored, "edited.json": stored.replace('"adam"', '"sgd"') });
  expect((await recipe(dir, ["diff", "kept.json", "a.toml", "--exit-code"])).exitCode).toBe(0);
  expect((await recipe(dir, ["plan", "edited.json"])).stderr).toContain("does not match its hash");

  writeFiles(dir, { "a.toml": SAME["a.toml"].replace("1.0", "2.5") });
  const { stdout, exitCode } = await recipe(dir, ["diff", "--base", "HEAD", "a.json", "a.toml", "--exit-code"]);
  expect(exitCode).toBe(1);
  expect(stdout).toMatch(/optim\.clip.*1\.0.*2\.5/);
  expect(stdout).not.toContain("a.json");
});

test("an override of imported JSON is read as Hydra reads it, and a literal beside it keeps its kind", async () => {
  const dir = folder({
    "ds.json":
      '{"batch": "auto", "steps": 1, "fp16": {"enabled": "auto"}, "betas": ["auto"], "offload": {"to": "cpu"}}',
    "r.ts": `import { command, defineRecipe } from "recipe-run";
      import ds from "./ds.json";
      const config = { whole: ds, spread: { ...ds, steps: 2, tag: "a" }, part: structuredClone(ds.fp16), batch: "auto" };
      export default defineRecipe({ task: command(["true"]), config }).with({ later: ds }, "later.batch=8");`,
  });
  const loaded = await load(dir, "r.ts");
  const overrides = "whole.fp16.enabled=false whole.steps=auto whole.betas=[0.9] whole.offload=false spread.batch=64";
  expect(compile(loaded, `${overrides} spread.tag=1 part.enabled=true batch=64`.split(" ")).config).toMatchObject({
    whole: { fp16: { enabled: false }, steps: "auto", betas: [0.9], offload: false },
    spread: { batch: 64, tag: "1" },
    part: { enabled: true },
    batch: "64",
    later: { batch: 8 },
  });
  expect(refusal(() => compile(loaded, ["spread.steps=auto"]))).toContain("this key holds a number");
});

test("an unquoted value that starts with = gets a warning", async () => {
  const { stderr, exitCode } = await recipe(folder(SAME), ["plan", "a.yaml", "optim.clip==2"]);
  expect([exitCode, stderr]).toEqual([0, expect.stringContaining('warning: optim.clip==2 gives the text "=2".')]);
  const warned = ["+a==1", "a= =1", "a=[1,=2]", "a={b:=1}", "a=1,=2"];
  const quiet = ["a='=1'", "a=\\=1", "a=runs/step=4", "a=[=", "~a"];
  expect([...warned, ...quiet].filter((text) => overrideWarnings(text).length > 0)).toEqual(warned);
});

test("a config by itself cannot be ejected as a recipe", async () => {
  const { exitCode, stderr } = await recipe(folder({ "a.toml": "lr = 1" }), ["eject", "a.toml", "--to", "b.ts"]);
  expect([exitCode, stderr]).toEqual([2, expect.stringContaining("a.toml holds only a config")]);
});
