import { expect, test } from "vitest";
import { compileSweep } from "../../src/compile/compile.ts";
import { command, defineRecipe, z } from "../../src/index.ts";
import { refusal } from "../support/plans.ts";

const recipe = defineRecipe({
  task: command(["true"]),
  schema: z.strictObject({ a: z.int().positive().default(1), b: z.int().default(1), name: z.string().default("") }),
  groups: { size: { small: { b: 2 }, big: { b: 3 }, bigger: { b: 4 } } },
});
const points = (line, zip) => compileSweep(recipe, line.split(" "), { zip }).varied.map((point) => point.join(" "));

test("values, groups and launcher keys are crossed, the last fastest", () => {
  expect(points("size=glob(*,exclude=*r) a=1 launcher.nodes=1,2")).toEqual([
    "size=big launcher.nodes=1",
    "size=big launcher.nodes=2",
    "size=small launcher.nodes=1",
    "size=small launcher.nodes=2",
  ]);
});

test("zipped keys move together, in the place of the first", () => {
  expect(points("a=1,2 name=x,y b=range(5,7)", [["b", "a"]])).toEqual([
    "a=1 name=x b=5",
    "a=1 name=y b=5",
    "a=2 name=x b=6",
    "a=2 name=y b=6",
  ]);
});

test("each point keeps the text that was typed, for its schema to read", () => {
  expect(compileSweep(recipe, ["name=007,1.10,'a,b'"]).plans.map(({ config }) => config.name)).toEqual([
    "007",
    "1.10",
    "a,b",
  ]);
});

test("shuffle keeps every point", () => {
  expect(points("a=shuffle(range(1,5))").sort()).toEqual(["a=1", "a=2", "a=3", "a=4"]);
});

test.each([
  [
    "a=1,0,2 b=1,2",
    undefined,
    /2 of the sweep's 6 points.*point 2 \(a=0 b=1\) and 1 more like it.*must be at least 1/s,
  ],
  ["a=1,2 b=1,2,3", [["a", "b"]], /a has 2, b has 3/],
  ["a=1,2 b=1", [["a", "b"]], /--zip names b, which is not swept/],
  ["a=range(1,1001) b=range(101)", undefined, /101,000 points \(1000 x 101\), over the limit of 100,000/],
  ["a=range(1e18)", undefined, /over the limit of 100,000/],
  ["a=interval(0,1)", undefined, /interval\(\) needs an optimizing sweeper/],
  ["a=glob(*)", undefined, /a is not a group/],
  ["size=glob(x*)", undefined, /no option matches/],
])("a bad sweep is refused, and a bad point named: %s", (line, zip, message) => {
  expect(refusal(() => points(line, zip))).toMatch(message);
});

test("glob() chooses each option by its name, even one that reads as a number or as null", () => {
  const groups = { g: { "007": { a: 1 }, "a b": { a: 2 }, null: { a: 3 } } };
  const { plans } = compileSweep(defineRecipe({ task: command(["true"]), config: { a: 0 }, groups }), ["g=glob(*)"]);
  expect(plans.map(({ config }) => config.a)).toEqual([1, 2, 3]);
});
