import { copyFileSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { compile } from "../../src/compile/compile.ts";
import * as library from "../../src/index.ts";
import { planText } from "../../src/plan/plan-file.ts";
import { listRecipes } from "../../src/recipe/load/find.ts";
import { importBundle, sourceOf } from "../../src/recipe/load/load.ts";
import { folder, writeFiles } from "../support/cli.ts";
import { load } from "../support/plans.ts";

const simple = (config) => `import { command, defineRecipe } from "recipe-run";
export default defineRecipe({ task: command(["true"]), config: ${config} });`;

const files = {
  "recipes/parts.ts": `import { target } from "recipe-run";
import { z } from "zod";

const Net = target("my.Net", z.strictObject({ width: z.int().default(1) }));
export const net = () =>
  Net({
    width: 2,
  });`,
  "recipes/nlp/run.ts": `import { command, defineRecipe } from "recipe-run";
import { net } from "../parts.js";

export default defineRecipe({
  task: command(["a)", \`b}\`]), // a comment with a {
  config: {
    model: net(),
    "quoted": 1,
    list: [
      { a: 1 },
      { a: 2 },
    ],
  },
  groups: {
    size: {
      big: {
        quoted: 4,
      },
    },
  },
}).with(
  { quoted: 2 },
  { quoted: 3 },
);`,
};

test("each value's origin is the line of its own key, relative to the project", async () => {
  const { keys } = compile(await load(folder(files), "run"), ["size=big"]).meta;
  const origins = (key) => keys[key].origins.map(({ from }) => from.replace("recipes/nlp/run.ts", ""));
  expect(origins("quoted")).toEqual([":8", ":22", ":23", ":17"]);
  expect(origins("list.1.a")).toEqual([":11"]);
  expect(origins("model.width")).toEqual(["default", "recipes/parts.ts:7"]);
});

test("a plan is the same, byte for byte, from any copy and any folder, however the files were saved", async () => {
  const saved = Object.entries(files).map(([name, text]) => [name, `\ufeff${text.replaceAll("\n", "\r\n")}`]);
  const [plain, marked, windows] = [
    folder(files),
    folder({ ...files, "recipe.yaml": "" }),
    folder(Object.fromEntries(saved)),
  ];
  const places = [
    [plain, "run"],
    [join(marked, "recipes"), "nlp/run"],
    [folder(), join(plain, "recipes/nlp/run.ts")],
    [windows, "run"],
  ];
  const texts = await Promise.all(places.map(async ([cwd, name]) => planText(compile(await load(cwd, name)))));
  expect(new Set(texts).size).toBe(1);
});

test("a shipped recipe can be varied, and its origins name the package", async () => {
  const dir = folder({
    "recipes/mine.ts":
      'import base from "recipe-run/recipes/tiny_llama.ts";\nexport default base.with({ optim: { lr: 1 } });',
  });
  const { keys } = compile(await load(dir, "mine")).meta;
  expect(keys["optim.lr"].origins.at(-1).from).toBe("recipes/mine.ts:2");
  expect(keys["model.num_layers"].origins.at(-1).from).toMatch(/^recipe-run\/recipes\/tiny_llama.ts:\d+$/);
});

test("the build is reused until any file that went into it changes", async () => {
  const dir = folder({
    "recipes/a.ts": `import { n } from "../n.ts";\n${simple("{ n }")}`,
    "n.ts": "export const n = 1;",
  });
  const { bundle, inputs } = sourceOf(await load(dir, "a"));
  const built = statSync(bundle).ino;
  expect(inputs).toEqual([join(dir, "recipes/a.ts"), join(dir, "n.ts")]);
  expect(statSync(sourceOf(await load(dir, "a")).bundle).ino).toBe(built);
  writeFiles(dir, { "n.ts": "export const n = 2;" });
  expect(compile(await load(dir, "a")).config.n).toBe(2);
});

test("a copy of the bundle gives the same plan without its sources", async () => {
  const recipe = await load(folder(files), "run");
  const copy = join(folder(), "copy.mjs");
  copyFileSync(sourceOf(recipe).bundle, copy);
  expect(planText(compile(await importBundle(copy, library), [], { name: "run" }))).toBe(planText(compile(recipe)));
});

test("import.meta names the recipe's own file, and top-level await works", async () => {
  const read =
    'const text = await (await import("node:fs/promises")).readFile(new URL("x.txt", import.meta.url), "utf8");';
  const dir = folder({ "recipes/a.ts": `${read}\n${simple("{ text }")}`, "recipes/x.txt": "hello" });
  expect(compile(await load(dir, "a")).config.text).toBe(readFileSync(join(dir, "recipes/x.txt"), "utf8"));
});

test("broken recipes are each named with their line, and do not spoil those loaded with them", async () => {
  const cases = {
    typo: [
      'import { smalLlama } from "recipe-run";\nsmalLlama();',
      "recipes/typo.ts:1: recipe-run has no export smalLlama. Did you mean smallLlama?",
    ],
    syntax: ["\nconst a = ;", 'recipes/syntax.ts:2: Unexpected ";"\n  2 | const a = ;\n                ^'],
    throws: [
      "const a: any = {};\n\na.b.c;\nexport default a;",
      "recipes/throws.ts:3: TypeError: Cannot read properties of undefined",
    ],
    absent: ['import "./gone.ts";', 'recipes/absent.ts:1: Could not resolve "./gone.ts"'],
    other: ["export default {};", "recipes/other.ts does not export a recipe"],
    option: [
      simple("{},\n launchr: {}"),
      "recipes/option.ts:3: defineRecipe has no option launchr. Did you mean launcher?",
    ],
    good: [simple("{}"), "loaded"],
  };
  const dir = folder(Object.fromEntries(Object.entries(cases).map(([name, [text]]) => [`recipes/${name}.ts`, text])));
  const outcomes = Object.keys(cases).map((name) =>
    load(dir, name).then(
      () => "loaded",
      (error) => error.message,
    ),
  );
  expect(await Promise.all(outcomes)).toEqual(
    Object.values(cases).map(([, message]) => expect.stringContaining(message)),
  );
});

test("a project's recipe hides a shipped one, helpers are not listed, and an unclear name is refused", async () => {
  const text = simple("{}");
  const dir = folder({
    "recipes/tiny_llama.ts": text,
    "recipes/a/x.ts": text,
    "recipes/b/x.ts": text,
    "recipes/help.ts": "export const a = 1;",
  });
  const listed = listRecipes(dir);
  expect(listed.filter(({ shipped }) => !shipped).map(({ name }) => name)).toEqual(["a/x", "b/x", "tiny_llama"]);
  expect(listed.filter(({ name }) => name === "tiny_llama")).toHaveLength(1);
  await expect(load(dir, "x")).rejects.toThrow("several recipes are named x. Choose from a/x, b/x.");
  await expect(load(dir, "smal_llama")).rejects.toThrow("Did you mean small_llama?");
});
