import { join } from "node:path";
import { expect, test } from "vitest";
import { compile } from "../../src/compile/compile.ts";
import { writtenValue } from "../../src/config/tree.ts";
import { showValue } from "../../src/config/values.ts";
import { parseYaml, readConfigText } from "../../src/config/yaml/read.ts";
import { planText } from "../../src/plan/plan-file.ts";
import { folder } from "../support/cli.ts";
import { load, loadYaml, refusal } from "../support/plans.ts";

const read = (text) => showValue(writtenValue(parseYaml(text, "a.yaml")));
const refusedYaml = async (text, ...overrides) => {
  const recipe = await loadYaml(text);
  return refusal(() => compile(recipe, overrides));
};

test("a tree gives the same plan with a byte order mark, CRLF, comments and .yml", async () => {
  const files = {
    "config.yaml": "defaults:\n  - model: a\nnote: |\n  two\n  lines\n",
    "model/a.yaml": "# @package net\ndim: 1\n",
  };
  const saved = Object.entries(files).map(([name, text]) => [
    name.replace("yaml", "yml"),
    `\ufeff${text}# end\n`.replaceAll("\n", "\r\n"),
  ]);
  const plan = compile(await load(folder(Object.fromEntries(saved)), "config.yml"));
  expect(plan.config).toEqual({ net: { dim: 1 }, note: "two\nlines\n" });
  expect(planText(plan).replaceAll(".yml", ".yaml")).toBe(planText(compile(await loadYaml(files))));
});

test("scalars have OmegaConf's types, and times stay text", () => {
  expect(read("[1e-4, 1., 1_000, 007, yes, Off, y, .inf, -.5, 12:30:00, 18446744073709551617, '1', ~]")).toBe(
    '[0.0001, 1.0, 1000, 7, true, false, "y", inf, "-.5", "12:30:00", 18446744073709551617, "1", null]',
  );
});

test("of several merged mappings the first wins, and a mapping's own keys beat them all", () => {
  expect(read("a: &a {x: 1, y: 1}\nb: &b {y: 2, z: 2}\nc:\n  x: 3\n  <<: [*a, *b]")).toContain("c: {y: 1, z: 2, x: 3}");
});

test.each([
  ["a: 1\nb: 2\na: 3", "a.yaml:3: duplicate key a, already given at a.yaml:1."],
  ["a:\n\tb: 1", "a.yaml:2: a tab is used to indent"],
  ["x: 1\na: &a\n  b: *a", "a.yaml:3: the alias *a is inside its own anchor, which is a cycle."],
  ["a: 1\n---\nb: 2", "a.yaml:2: a second document"],
  ["a: !!python/object/apply:os.getcwd []", "a.yaml:1: the tag !!python/object/apply:os.getcwd is not supported"],
  ["a: 1\nb: [1,\nc: 2", "a.yaml:3: "],
  ["a: 1\nb: [1, 2\nc: 2\nd: 3", "Is the [ on line 2 closed?"],
  ['a: "x\nb: 1\nc: "y"', 'Is the " on line 1 closed?'],
  [`a: ${"[".repeat(101)}${"]".repeat(101)}`, "nesting is over the limit of 100"],
  [`a: ${"[".repeat(20_000)}${"]".repeat(20_000)}`, "nesting is over the limit of 100"],
])("bad YAML is refused with its file, line and cause: %#", (text, message) => {
  expect(refusal(() => read(text))).toContain(message);
});

test("a mapping under defaults that names a group is a list without its dashes", async () => {
  const recipe = await loadYaml({ "config.yaml": "defaults:\n  model: a", "model/a.yaml": "dim: 1" });
  expect(refusal(() => compile(recipe))).toContain("config.yaml:1: defaults must be a list");
});

test("integer keys that a resolver makes stay integers, and a key's value may be missing", async () => {
  const plan = compile(await loadYaml("a: ${oc.create:{1:x}}\nb: {c: '???'}\nd: ${oc.dict.keys:b}"), [], {
    allowMissing: true,
  });
  expect([plan.meta.integer_keys, plan.config.d]).toEqual([[["a", "1"]], ["c"]]);
});

test("the extension may be in capitals", async () => {
  expect(compile(await load(folder({ "A.YAML": "a: 1" }), "A.YAML")).config).toEqual({ a: 1 });
});

test("a file of over a million values is refused before it is parsed", () => {
  expect(refusal(() => read(`a: [${"1,".repeat(1_100_000)}`))).toMatch(
    /^a.yaml: the config is over the limit of 1,000,000/,
  );
});

test("a file over 16 MiB is refused unread", () => {
  const dir = folder({ "big.yaml": "#".repeat(2 ** 24 + 1) });
  expect(refusal(() => readConfigText(join(dir, "big.yaml"), "big.yaml"))).toContain("over the limit of 16 MiB");
});

test("aliases and references that expand past the limits are refused by name", async () => {
  const levels = (line) =>
    `k0: &k0 [x, x]\n${Array.from({ length: 40 }, (_, n) => `k${n + 1}: ${line(n)}\n`).join("")}`;
  expect(refusal(() => read(levels((n) => `&k${n + 1} [*k${n}, *k${n}]`)))).toContain("limit of 1,000,000 values");
  expect(await refusedYaml(levels((n) => `["\${k${n}}", "\${k${n}}"]`))).toContain("limit of 1,000,000 values");
  expect(await refusedYaml(levels((n) => `\${k${n}}\${k${n}}`))).toContain("limit of 16 MiB");
  const wrapped = (line) => Array.from({ length: 150 }, (_, n) => `k${n + 1}: ${line(n)}\n`).join("");
  expect(await refusedYaml(`k0: &k0 1\n${wrapped((n) => `&k${n + 1} [*k${n}]`)}`)).toContain("limit of 100 levels");
  expect(await refusedYaml(`k0: 1\n${wrapped((n) => `["\${k${n}}"]`)}`)).toContain("limit of 100 levels");
  const chain = Array.from({ length: 5000 }, (_, n) => `k${n}: \${k${n + 1}}\n`).join("");
  expect(await refusedYaml(`${chain}k5000: 1`)).toContain("a chain of over 500 references");
  expect(await refusedYaml("a: 1", `+${"b.".repeat(20_000)}c=1`)).toContain("limit of 100 levels");
});

test("__proto__ and constructor are keys like any other", async () => {
  const recipe = await loadYaml("__proto__: {polluted: 1}\ncopy: ${__proto__.polluted}\n");
  const plan = compile(recipe, ["+constructor.prototype.polluted=2", "+a={__proto__:{polluted:3}}"]);
  expect(JSON.stringify(plan.config)).toBe(
    '{"__proto__":{"polluted":1},"copy":1,"constructor":{"prototype":{"polluted":2}},"a":{"__proto__":{"polluted":3}}}',
  );
  expect({}.polluted).toBeUndefined();
  expect(refusal(() => compile(recipe, ["copy=${toString}"]))).toContain("does not exist");
});
