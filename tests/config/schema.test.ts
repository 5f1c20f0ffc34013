import { expect, test } from "vitest";
import { compile } from "../../src/compile/compile.ts";
import { showValue } from "../../src/config/values.ts";
import { command, defineRecipe, target, z } from "../../src/index.ts";
import { exactConfig } from "../../src/plan/plan-file.ts";
import { refusal } from "../support/plans.ts";

const task = command(["true"]);

/** The value of a key `x` with this schema, after these overrides. */
function read(schema, overrides, x = undefined) {
  const recipe = defineRecipe({ task, schema: z.strictObject({ n: z.int().default(4), x: schema }), config: { x } });
  return showValue(exactConfig(compile(recipe, overrides.split(" ").filter(Boolean))).x);
}

const optimizer = z.discriminatedUnion("kind", [
  z.object({ kind: z.literal("sgd"), momentum: z.number().default(1) }),
  z.object({ kind: z.literal("adam"), eps: z.number().default(1e-8) }),
]);
const range = z
  .object({ low: z.int().default(0), high: z.int().default(9) })
  .refine(({ low, high }) => low < high, { path: ["low"], error: "must be below high" });
const tree = z.object({ value: z.number().default(0), child: z.lazy(() => tree).optional() });

test.each([
  [z.string(), "x=007", '"007"'],
  [z.string(), "x=1e3", '"1e3"'],
  [z.string(), "x=true", '"true"'],
  [z.int(), "x=1e3", "1000"],
  [z.int(), "x=007", "7"],
  [z.int(), "x='5'", "5"],
  [z.number().int(), "x=2.0", "2"],
  [z.number(), "x=1", "1.0"],
  [z.number(), "x=${n}", "4.0"],
  [z.bigint(), "x=18446744073709551617", "18446744073709551617"],
  [z.bigint(), "x=1", "1"],
  [z.boolean(), "x=no", "false"],
  [z.boolean(), "x=On", "true"],
  [z.string().nullable(), "x=null", "null"],
  [z.string().nullable(), "x='null'", '"null"'],
  [z.string().optional(), "x=a x=null", "undefined"],
  [z.int().optional(), "", "undefined"],
  [z.int().default(3), "x=5 ~x", "3"],
  [z.enum(["16", "no", "null"]), "x=16", '"16"'],
  [z.enum(["16", "no", "null"]), "x=no", '"no"'],
  [z.literal([1, 2]), "x=2", "2"],
  [z.union([z.int(), z.literal("auto")]), "x=auto", '"auto"'],
  [z.union([z.int(), z.literal("auto")]), "x=1e1", "10"],
  [z.union([z.int(), z.number()]), "x=1.0", "1.0"],
  [z.union([z.int(), z.number()]), "x=1", "1"],
  [z.union([z.string(), z.array(z.number())]), "x=a x=[1]", "[1.0]"],
  [z.array(z.string()), "x=[1.10,no]", '["1.10", "no"]'],
  [z.array(z.number()).default([1, 2]), "x.1=3", "[1.0, 3.0]"],
  [z.array(z.object({ a: z.string(), b: z.number().default(1) })), "x=[{a:1}]", '[{a: "1", b: 1.0}]'],
  [z.tuple([z.number(), z.string()]), "x=[1,1]", '[1.0, "1"]'],
  [z.record(z.string(), z.number()).default({ a: 1 }), "+x.b=2", "{a: 1.0, b: 2.0}"],
  [z.object({ a: z.int().default(1), b: z.int().default(2) }), "x.b=3", "{a: 1, b: 3}"],
  [z.object({ a: z.int().default(1), b: z.int().default(2) }).optional(), "x.b=3", "{a: 1, b: 3}"],
  [
    z
      .object({ a: z.int().default(1) })
      .nullable()
      .default(null),
    "x.a=3",
    "{a: 3}",
  ],
  [z.looseObject({ a: z.int().default(1) }), "+x.b=3", "{a: 1, b: 3}"],
  [optimizer.default({ kind: "sgd" }), "", '{kind: "sgd", momentum: 1.0}'],
  [optimizer.default({ kind: "sgd" }), "x.kind=adam", '{kind: "adam", eps: 1e-08}'],
  [optimizer.default({ kind: "sgd" }), "x.kind=adam x.eps=1", '{kind: "adam", eps: 1.0}'],
  [optimizer, "x={kind:adam,eps:1}", '{kind: "adam", eps: 1.0}'],
  [tree, "x.child.value=1", "{value: 0.0, child: {value: 1.0}}"],
  [z.string().transform((text) => text.length), "x=abc", "3"],
  [z.string().transform((text) => text.split("+")), "x=a+b", '["a", "b"]'],
  [z.array(z.number()).transform((items) => items.toReversed()), "x=[1,2.5]", "[2.5, 1.0]"],
  [z.int().optional().meta({ follows: "${n}" }), "n=6", "6"],
  [
    z
      .number()
      .optional()
      .meta({ follows: (config) => config.n / 2 }),
    "",
    "2.0",
  ],
  [z.string().regex(/^\//), "x=${run:dir}", '"${run:dir}"'],
  [z.int(), "x=${oc.decode:${oc.env:N}}", '"${oc.decode:${oc.env:N}}"'],
  [z.any(), "x={a:[1.0]}", "{a: [1.0]}"],
  [z.object({ a: z.number() }).and(z.object({ b: z.string() })), "x={a:1,b:1}", '{a: 1.0, b: "1"}'],
])("text is read as its schema's type: %#, %$", (schema, overrides, expected) => {
  expect(read(schema, overrides)).toBe(expected);
});

test.each([
  [z.int(), "x=1.5", "must be a whole number, such as 1 or 2."],
  [z.int().positive(), "x=0", "must be at least 1."],
  [z.int().multipleOf(8), "x=20", "must be a multiple of 8, such as 16 or 24."],
  [z.int(), "x=9007199254740993", "is past 2^53"],
  [z.number(), "x=9007199254740993", "is past 2^53"],
  [z.number().max(1), "x=2", "must be at most 1."],
  [z.number(), "x=inf", "must be finite."],
  [z.boolean(), "x=maybe", "must be true or false."],
  [z.int().default(1), "x=null", "must be a whole number."],
  [z.enum(["relu", "gelu"]), "x=geluu", "Did you mean gelu?"],
  [z.union([z.int().positive(), z.literal("auto")]), "x=many", "must be a whole number or auto."],
  [z.union([z.int().positive(), z.literal("auto")]), "x=0", "must be at least 1."],
  [z.array(z.string()), "x=a", "must be a list such as [a,b]."],
  [z.array(z.int()).min(2), "x=[1]", "must have at least 2 items."],
  [z.array(z.int()), "x=[1,a]", 'x.1 = "a"  (x=[1,a])'],
  [z.tuple([z.int(), z.int()]), "x=[1,2,3]", "must have at most 2 items."],
  [z.int(), "x={a:1}", "must be a whole number."],
  [z.int(), "", "is required. Give it a whole number, as in x=VALUE."],
  [z.object({ width: z.int().default(1) }), "+x.widht=1", "there is no key x.widht. Did you mean x.width?"],
  [z.object({ width: z.int().default(1) }), "++x.other=1", "there is no key x.other."],
  [z.record(z.string(), z.int()).default({ code: 1 }), "x.cod=1", "Did you mean x.code? To add it, write +x.cod="],
  [z.record(z.enum(["a"]), z.int()), "x={a:1,b:1}", "b"],
  [range, "x.low=10", "x.low = 10  (x.low=10)\n    must be below high"],
  [optimizer, "x={kind:lion}", "must be one of sgd, adam."],
  [optimizer.default({ kind: "sgd" }), "x.eps=1", "there is no key x.eps."],
  [z.int(), "x=${oc.env:N}", "cannot be late"],
])("a bad value is refused with the way out: %#, %$", (schema, overrides, expected) => {
  expect(refusal(() => read(schema, overrides))).toContain(expected);
});

const either = z.union([z.object({ p: z.int() }), z.object({ q: z.int() })]);

test.each([
  ["an object", z.object({ p: z.int() })],
  ["a union", either],
  ["a transformed union", either.transform((value) => value)],
  ["z.preprocess", z.preprocess((value) => value, z.object({ p: z.int() })).optional()],
])("an unknown key is refused, where zod would strip it: %s", (_name, schema) => {
  expect(read(schema, "", { p: 1 })).toBe("{p: 1}");
  expect(refusal(() => read(schema, "", { p: 1, zz: 2 }))).toMatch(
    /x.zz = 2 .*\n +is not a known key. Choose from p\./,
  );
});

test("z.preprocess may rename a key", () => {
  expect(
    read(
      z.preprocess(({ old }) => ({ p: old }), z.object({ p: z.int() })),
      "",
      { old: 1 },
    ),
  ).toBe("{p: 1}");
});

test("builders nest, within lists and defaults too, and each checks its own arguments", () => {
  const Act = target("my.Act", z.strictObject({ slope: z.number().default(1) }));
  const shape = { act: z.any().default(Act()), heads: z.array(z.unknown()).default([]), n: z.int().default(1) };
  const Net = target(
    "my.Net",
    z.strictObject(shape).refine(({ n }) => n < 9, "n is too large"),
  );
  const model = Net({ heads: [Act({ slope: 2 })], _partial_: true });
  expect(read(z.unknown(), "x.act.slope=3 x.heads.0.slope=4", model)).toBe(
    '{_target_: "my.Net", act: {_target_: "my.Act", slope: 3.0}, heads: [{_target_: "my.Act", slope: 4.0}], n: 1, _partial_: true}',
  );
  expect(refusal(() => read(z.unknown(), "x.n=9", model))).toContain("n is too large");
  expect(refusal(() => read(z.unknown(), "", Net({ heads: [Act({ slop: 2 })] })))).toMatch(
    /x.heads.0.slop = 2 .*Did you mean slope/s,
  );
});

test("a reference to a list or a mapping is checked and converted by the schema of the place it goes to", () => {
  const schema = z.strictObject({ a: z.any(), b: z.object({ sizes: z.array(z.number()), n: z.int().default(1) }) });
  const recipe = defineRecipe({ task, schema, config: { a: { sizes: [1] }, b: "${a}" } });
  expect(showValue(exactConfig(compile(recipe)))).toBe("{a: {sizes: [1]}, b: {sizes: [1.0], n: 1}}");
  expect(refusal(() => compile(recipe, ["+a.n=x"]))).toContain('b.n = "x"');
});

test("a key that follows an invalid one adds no problem of its own", () => {
  expect(refusal(() => read(z.int().optional().meta({ follows: "${n}" }), "n=x"))).toContain("has a problem");
});
