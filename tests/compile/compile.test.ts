import { describe, expect, test } from "vitest";
import { callbacksOf, compile, groupsOf, recipeOf } from "../../src/compile/compile.ts";
import { showValue } from "../../src/config/values.ts";
import {
  command,
  defineCallback,
  defineRecipe,
  float,
  pythonFunction,
  pythonScript,
  secret,
  target,
  z,
} from "../../src/index.ts";
import { exactConfig } from "../../src/plan/plan-file.ts";
import { refusal } from "../support/plans.ts";

const task = pythonFunction("my.train.main");
const recipeWith = (config, more = {}) => defineRecipe({ task, config, ...more });
const shown = (recipe, ...overrides) => showValue(exactConfig(compile(recipe, overrides)));
const refused = (recipe, ...overrides) => refusal(() => compile(recipe, overrides));
const Net = target("my.Net", z.strictObject({ width: z.int().positive().default(256), depth: z.int().default(2) }));
const Conv = target("my.Conv", z.strictObject({ kernel: z.int().default(3) }));
const limit = defineCallback("limit", z.strictObject({ most: z.number().default(1) }), { onStep() {} });

describe("layers", () => {
  const groups = { size: { big: { model: { width: 4 }, steps: 4 } }, speed: { fast: { steps: 5 } } };
  const base = recipeWith({ model: Net({ width: 2 }), steps: 1 }, { groups });

  test("the last wins: defaults, builder arguments, layers, groups, overrides", () => {
    const plan = compile(base.with({ model: { width: 3 } }), ["model.width=5", "size=big", "model.width=6"]);
    expect(plan.config).toEqual({ model: { _target_: "my.Net", width: 6, depth: 2 }, steps: 4 });
    expect(plan.meta.keys["model.width"].origins.map(({ value }) => value)).toEqual(["256", "2", "3", "4", "5", "6"]);
  });

  test("a variant leaves its base alone", () => {
    const before = compile(base).hash;
    compile(base.with({ steps: 9 }), ["model.depth=7"]).config.model.width = 0;
    expect(compile(base).hash).toBe(before);
  });

  test("groups apply in the order of their declaration, whatever the order of arguments", () => {
    expect(compile(base, ["speed=fast", "size=big"]).config.steps).toBe(5);
    expect(compile(base, ["size=big", "speed=fast"]).config.steps).toBe(5);
    expect(compile(base, ["size=big", "size=null"]).config.steps).toBe(1);
  });

  test("a builder's node replaces the one before it, with its schema", () => {
    expect(compile(base.with({ model: Net({ depth: 9 }) })).config.model).toMatchObject({ width: 256, depth: 9 });
    expect(compile(base.with({ model: Conv() }), ["model.kernel=5"]).config.model).toEqual({
      _target_: "my.Conv",
      kernel: 5,
    });
    expect(refused(base.with({ model: Conv() }), "model.width=5")).toContain("there is no key model.width");
  });

  test("a key of a layer or an option that is one slip from an existing one is refused, with the other problems", () => {
    const groups = { speed: { fast: { optim: { lrr: 1 } } } };
    const recipe = recipeWith({ steps: 1, batch_size: 2, optim: { lr: 0.1 } }, { groups });
    const message = refused(recipe.with({ stpes: 2, batchSize: 4 }), "speed=fast", "steps=x");
    expect(message).toContain("has 4 problems");
    expect(message).toMatch(/stpes = 2 {2}\(.*compile.test.ts:\d+\)\n.*Did you mean steps\?/);
    expect(message).toMatch(/Did you mean batch_size\?.*Did you mean optim.lr\?/s);
  });

  test("a layer may add keys of its own, and a look-alike if it sets the other too", () => {
    const recipe = recipeWith({ beta1: 1, top_k: 1, min_lr: 1, lr: 1, model: "a" });
    const added = { beta2: 2, top_p: 2, max_lr: 2, wd: 2, momentum: 2, mode: "eval", model: "a" };
    expect(compile(recipe.with(added)).config).toMatchObject(added);
  });

  test("an override cannot turn a mapping or a list of a recipe into one value, other than null", () => {
    expect(refused(base, "model=large")).toMatch(
      /model is a mapping \(.*\), and not one value. Write model.width=VALUE/,
    );
    expect(refused(recipeWith({ tags: ["a"] }), "tags=b")).toContain("Write tags=[b]");
    expect(compile(base, ["model=null"]).config.model).toBeNull();
  });

  test("a layer may be an override, choose a group's option, or add options", () => {
    const variant = base.with("size=big", { steps: 7, groups: { size: { huge: { steps: 8 } } } }, "~model");
    expect(compile(variant).config).toEqual({ steps: 7 });
    expect(groupsOf(variant)).toEqual({ size: ["big", "huge"], speed: ["fast"] });
    expect(refused(base.with("stpes=1"))).toMatch(
      /compile.test.ts:\d+: stpes=1: there is no key stpes. Did you mean steps/,
    );
  });

  test("a later callback of the same name replaces the earlier, in a group's option too", () => {
    const recipe = recipeWith(
      {},
      { callbacks: [limit()], groups: { mode: { lax: { callbacks: [limit({ most: 9 })] } } } },
    );
    const plan = compile(recipe, ["mode=lax"]);
    expect(plan.callbacks).toEqual([{ name: "limit", options: { most: 9 } }]);
    expect(callbacksOf(recipeOf(plan), plan.overrides)).toMatchObject(plan.callbacks);
    expect(refused(recipeWith({}, { callbacks: [limit] }))).toContain("Are parentheses missing?");
    expect(refusal(() => limit({ most: "x" }))).toContain("the callback limit has bad options: most");
    expect(refusal(defineCallback("c", z.object({}), { onSteps() {} }))).toContain("Did you mean onStep?");
  });

  test("a config's own launcher key keeps its name, and recipe.launcher is the launcher", () => {
    const recipe = recipeWith({ launcher: "slurm", n: "${recipe.launcher.nodes}" }).with({ launcher: "pbs" });
    const plan = compile(recipe.with({ recipe: { launcher: { time: "1h" } } }), ["recipe.launcher.nodes=3"]);
    expect(plan).toMatchObject({ config: { launcher: "pbs", n: 3 }, launcher: { nodes: 3, time: "1h" } });
    expect(plan.meta.keys["recipe.launcher.nodes"].origins.at(-1).from).toBe("recipe.launcher.nodes=3");
  });
});

describe("literals without a schema", () => {
  const recipe = recipeWith({ n: 1, s: "a", b: true, free: null, names: ["x"] });

  test("keep their kind under an override", () => {
    const overrides = ["n=0.5", "s=007", "b=no", "free=007", "names=[1.10,true]"];
    expect(shown(recipe, ...overrides)).toBe('{n: 0.5, s: "007", b: false, free: "007", names: ["1.10", "true"]}');
    expect(shown(recipe, "n=007", "s=1e3", "b=null", "free=1e3")).toContain('{n: 7, s: "1e3", b: null, free: 1000.0');
    expect(refused(recipe, "n=many", "b=2", "s=[a]")).toMatch(/a number.*true or false.*holds text/s);
  });

  test("keep floats, large integers and non-finite numbers exactly", () => {
    const numbers = recipeWith({ a: float(1), b: 1, c: 2n ** 64n, d: Infinity, e: 1e21 });
    expect(shown(numbers, "+f=18446744073709551617", "+g=nan")).toBe(
      "{a: 1.0, b: 1, c: 18446744073709551616, d: inf, e: 1e+21, f: 18446744073709551617, g: nan}",
    );
    expect(refused(recipeWith({ seed: 2 ** 53 + 2 }))).toContain("is past 2^53, where JavaScript rounds");
  });

  test("are refused where Python could not receive them", () => {
    expect(refused(recipeWith({ when: new Date() }))).toContain("when is a Date");
    const loop = { a: {} };
    loop.a.b = loop;
    expect(refused(recipeWith(loop))).toContain("nesting is over the limit of 100");
  });
});

describe("references and functions", () => {
  test("see the final values, the launcher's included", () => {
    const config = {
      steps: 10,
      half: (c) => c.steps / 2,
      name: "h${half}_${launcher.nodes}",
      sizes: (c) => [c.half, "${steps}"],
    };
    const plan = compile(recipeWith(config, { launcher: { nodes: "${half}" } }), ["steps=4"]);
    expect(plan.config).toEqual({ steps: 4, half: 2, name: "h2_2", sizes: [2, 4] });
  });

  test("a cycle through a function is named", () => {
    expect(refused(recipeWith({ a: (c) => c.b, b: "${a}" }))).toContain("cycle of references: a -> b -> a");
  });

  test("a function cannot compute with a late value, but can pass on its template", () => {
    const out = "${run:dir}/x";
    expect(refused(recipeWith({ out, n: (c) => c.out.length }))).toContain("reads out, which is late (${run:dir}/x)");
    expect(compile(recipeWith({ out, log: (_c, templates) => `${templates.out}.log` })).config.log).toBe(`${out}.log`);
  });

  test("a function sees lists and mappings as plain data, which it cannot change", () => {
    const data = { sizes: [1, "${n}"], by: { a: "${n}" }, n: 2 };
    const copy = (c) => ({ ...c.by, sizes: c.sizes.map((size) => size * 2), text: JSON.stringify([c.sizes, c.by]) });
    expect(compile(recipeWith({ ...data, copy })).config.copy).toEqual({
      a: 2,
      sizes: [2, 4],
      text: '[[1,2],{"a":2}]',
    });
    expect(refused(recipeWith({ ...data, first: (c) => c.sizes.reverse()[0] }))).toContain(
      "changes sizes, which a function may only read. Change a copy of it.",
    );
  });

  test("compiling again gives the same plans and problems, whatever was done with the earlier ones", () => {
    const range = z.object({ low: z.number(), high: z.number() }).refine(({ low, high }) => low < high, "is empty");
    const config = { n: 1, twice: (c) => c.n * 2, range: { low: 1, high: 2 }, net: Net({ width: "${n}" }) };
    const recipe = recipeWith(config, { schema: z.looseObject({ range }) });
    compile(recipe).config.range.low = 9;
    expect(shown(recipe, "n=3")).toBe(
      '{range: {low: 1.0, high: 2.0}, n: 3, twice: 6, net: {_target_: "my.Net", width: 3, depth: 2}}',
    );
    const empty = recipe.with({ range: { low: 5 } });
    for (const n of [1, 2]) expect(refused(empty, `n=${n}`)).toContain("is empty");
  });

  test("a reference that an override leaves open is named", () => {
    expect(refused(recipeWith({ a: "" }), "a=${oc.env:HOME")).toContain("expected } to close the ${ at the end");
  });

  test("a function that throws or returns nothing is one problem among the others", () => {
    const message = refused(recipeWith({ a: (c) => c.nothing.there, b: () => undefined, c: "${a}" }));
    expect(message).toMatch(/2 problems.*a = \(a function\).*threw: Cannot read.*returned nothing/s);
  });

  test("a function that computes with a key that is not there is refused", () => {
    expect(refused(recipeWith({ steps: 1, half: (c) => c.epochs / 2 }))).toContain("Does it read a misspelt key?");
  });

  test("late values stay in the plan, with the references within them replaced", () => {
    const recipe = recipeWith({
      home: "a,b",
      dir: "${oc.env:DIR,${home}}/${home}",
      copy: "${dir}",
      key: secret("KEY"),
      raw: "\\${x}",
    });
    const dir = "${oc.env:DIR,'a,b'}/a,b";
    expect(compile(recipe).config).toEqual({ home: "a,b", dir, copy: dir, key: "${secret:KEY}", raw: "\\${x}" });
    expect(refused(recipe, "dir=${run:dirr}", "key=${oc.evn:X}", "raw=${HOME}")).toMatch(
      /Did you mean dir\?.*Did you mean oc.env\?.*write \$\{oc.env:HOME\}/s,
    );
  });

  test("a key that decides the launch cannot be late", () => {
    expect(refused(recipeWith({}), "launcher.nodes=${oc.env:N}")).toContain("cannot be late");
  });
});

describe("rules", () => {
  const schema = z.strictObject({ a: z.int().default(1), b: z.int().default(1), path: z.string().default("") });
  const even =
    (key) =>
    ({ config }) =>
      config[key] % 2 ? [{ path: key, message: "must be even", related: ["launcher.nodes", "launcher.time"] }] : [];
  const recipe = recipeWith(
    {},
    { schema, rules: [even("a"), even("b")], derive: ({ config }) => ({ sum: config.a + config.b }) },
  );

  test("run beside bad overrides and invalid keys, and all problems come at once", () => {
    expect(refused(recipe, "a=x", "b=3", "c=1", "d")).toMatchInlineSnapshot(`
      "recipe has 4 problems

        d
          it needs a value, as in d=VALUE.

        c=1
          there is no key c. Choose from a, b, path, launcher.

        a = "x"  (a=x)
          must be a whole number.

        b = 3  (b=3)
          must be even
          launcher.nodes = 1  (default)"
    `);
  });

  test("derive runs only when all is valid", () => {
    expect(compile(recipe, ["a=2", "b=4"]).derived).toEqual({ sum: 6 });
  });

  test("a value that a rule reads cannot be late", () => {
    const reads = recipeWith({}, { schema, rules: [({ config }) => void config.path.length] });
    expect(refused(reads, "path=${run:dir}")).toContain("cannot be late, because a rule needs its value");
  });

  test("a rule that throws is shown with its line", () => {
    expect(refused(recipeWith({}, { rules: [({ config }) => config.no.key] }))).toMatch(
      /a rule {2}\(tests\/compile\/compile.test.ts:\d+\)/,
    );
  });
});

describe("the hash", () => {
  const hash = (config, more, ...overrides) => compile(recipeWith(config, more), overrides).hash;
  const base = hash({ a: 1, b: { c: 1e-4, d: 2 } });

  test("ignores key order, spelling, origins and scheduling", () => {
    expect(hash({ b: { d: 0, c: 0.0001 }, a: 1 }, {}, "b.d=2", "launcher.time=1h", "launcher.nproc_per_node=1")).toBe(
      base,
    );
  });

  test("covers values, their types, the task, the callbacks and the launch shape", () => {
    const config = { a: 1, b: { c: 1e-4, d: 2 } };
    const others = [
      hash(config, {}, "a=2"),
      hash(config, {}, "a=1.0"),
      hash(config, { task: command(["true"]) }),
      hash(config, { callbacks: [limit()] }),
      hash(config, {}, "launcher.nodes=2"),
      hash(config, {}, "launcher.gpus_per_node=2"),
    ];
    expect(new Set([base, ...others]).size).toBe(7);
  });
});

test("impact comes from the longest pattern, else the schema, else the section, else is unknown", () => {
  const Log = target(
    "my.Log",
    z
      .object({ a: z.int().default(1), b: z.int().default(1).meta({ impact: "numerics" }) })
      .meta({ impact: "cosmetic" }),
  );
  const impact = { "tags.*": "cosmetic", "tags.deep.x": "checkpoint", io: "resources" };
  const { keys } = compile(
    recipeWith({ log: Log(), tags: { deep: { x: 1, y: 1 } }, io: { n: 1 }, other: 1 }, { impact }),
  ).meta;
  const names = ["log.a", "log.b", "tags.deep.x", "tags.deep.y", "io.n", "other", "launcher.nodes"];
  expect(names.map((name) => keys[name].impact).join(" ")).toBe(
    "cosmetic numerics checkpoint cosmetic resources unknown resources",
  );
  expect(refused(recipeWith({}, { impact: { a: "cosmetics" } }))).toContain("Did you mean cosmetic?");
});

describe("tasks", () => {
  test("arguments may refer to the config, and are text", () => {
    const recipe = recipeWith({ lr: float(1) }, { task: command(["run", "${lr}", "${run:dir}", "\\${HOME}"]) });
    expect(compile(recipe).task.argv).toEqual(["run", "1.0", "${run:dir}", "\\${HOME}"]);
  });

  test.each([
    [command(["run", secret("KEY")]), {}, "would put a secret on a command line"],
    [pythonScript("a.py", { config: "flags" }), { key: secret("KEY") }, "would put a secret on a command line"],
    [pythonScript("a.py", { config: "flags", config_flag: "-c" }), {}, 'applies only with config: "file"'],
    [pythonScript("a.py", { config: "flags", switches: ["n"] }), { n: 1 }, "must name a key that is true or false"],
    [pythonScript("a.py", { arg: [] }), {}, "is not an option of this task"],
    [pythonFunction("train.py main"), {}, "must be the dotted name of a function"],
    [pythonFunction("train.py"), {}, "must be the dotted name of a function"],
    [command([]), {}, "task.argv"],
  ])("what the worker would refuse or ignore is refused first: %#", (given, config, message) => {
    expect(refused(recipeWith(config, { task: given }))).toContain(message);
  });
});

test("a function that reads a misspelt key is refused, and one may still ask for a key that is not there", () => {
  const config = { steps: 5, name: (c) => `run_${c.stpes}`, rest: (c) => [c.resume ?? 0, "step" in c] };
  expect(refused(recipeWith(config))).toContain("reads stpes, which does not exist. Did you mean steps?");
  expect(compile(recipeWith(config), ["name=a"]).config.rest).toEqual([0, false]);
});

test.each([["too many"], [{ path: "a", message: "no" }], [["no"]], [[{ message: "no" }]]])(
  "a rule that returns %j is told what to return",
  (found) => {
    expect(refused(recipeWith({ a: 1 }, { rules: [() => found] }))).toContain("returns a list of { path, message }");
  },
);

test("a misspelt impact pattern is refused, and one for keys that only an option brings is not", () => {
  const tagged = (pattern) => recipeWith({ model: { width: 1 } }, { impact: { [pattern]: "checkpoint" } });
  expect(refused(tagged("modle.*"))).toContain("matches no key. Did you mean model.*?");
  expect(refused(tagged("model.widht"))).toContain("Did you mean model.width?");
  expect(compile(tagged("model.width*")).meta.keys["model.width"].impact).toBe("checkpoint");
  expect(compile(tagged("logger.*")).meta.keys["model.width"].impact).toBe("unknown");
});
