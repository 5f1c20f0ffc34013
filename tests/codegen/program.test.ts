import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { initProject } from "../../src/codegen/init/init.ts";
import { openRecipe } from "../../src/codegen/program/open-recipe.ts";
import { compile } from "../../src/compile/compile.ts";
import * as library from "../../src/index.ts";
import { folder, recipe, writeFiles } from "../support/cli.ts";
import { commitAll } from "../support/runs.ts";

const TREE = {
  "configs/train.yaml": "defaults: [{model: small}, _self_]\nlr: 0.1\ntrainer: {num_nodes: 2}",
  "configs/eval.yaml": "split: test",
  "configs/model/small.yaml": "width: 8",
  "configs/model/large.yaml": "width: 64",
  "configs/short/quick.yaml": "# @package _global_\ndefaults: [/train, _self_]\nlr: 1",
};
const MAIN = '@hydra.main(version_base=None, config_path="../configs", config_name="train")';
const program = (head) => `${head}\ndef main(cfg):\n    pass\n\nmain()\n`;
const app = (text = program(MAIN)) => folder({ ...TREE, "src/app.py": text });
const open = (cwd, primary, name = "src/app.py") => openRecipe(name, { library, cwd, primary });

test("a program compiles to the plan of the recipe that init writes for it", async () => {
  const cwd = app();
  const { meta: _, ...bare } = compile(await open(cwd), ["model=large"]);
  expect(bare).toMatchObject({
    recipe: "app",
    config: { model: { width: 64 } },
    task: { script: "src/app.py", attach: true },
    launcher: { nodes: 2 },
    callbacks: [{ name: "finiteLoss", options: { optional: true } }],
  });
  initProject(cwd, { script: "src/app.py" });
  expect(compile(await open(cwd, undefined, "app"), ["model=large"])).toMatchObject(bare);
  expect(readFileSync(join(cwd, "recipes/app.ts"), "utf8")).toContain("hydra_settings: true");
});

test.each([
  ["NeMo's wrapper", program('@hydra_runner(config_path="../configs", config_name="train")')],
  ["a wrapper's positions", program("@nemo.core.config.hydra_runner('../configs', 'train.yaml')")],
  [
    "a wrapper of any name",
    program('@entry(\n  config_name="train",  # (the usual\n  config_path="../configs",\n)\n@timed(3)'),
  ],
  ["an imported main", program('from hydra import main as start\n@start("../configs", "train")')],
  ["constants", program('HERE = "../configs"\nNAME: str = "train"\n@hydra.main(HERE, NAME)')],
  ["a dict", program('P = {"config_path": str(root / "configs"), "config_name": "train"}\n@hydra.main(**P)')],
  ["a computed path", program('C = os.path.join(dirname(__file__), "..", "configs")\n@hydra.main(C, "train")')],
  ["an f-string", program('@hydra.main(config_path=f"{ROOT}/configs", config_name="train")')],
  ["a package", program('@hydra.main("pkg://configs", "train")')],
  ["a call", 'hydra.main(config_path="../configs", config_name="train")(main)()'],
  ["hydra-zen", 'zen(train).hydra_main(config_name="train", config_path="../configs")'],
  ["decoys", program(`"""\n@hydra.main("a", "b")\n"""\n# @hydra.main("c", "d")\n${MAIN}`)],
  ["an unused second function", `@hydra.main("../configs", "eval")\ndef other(cfg): ...\n${program(MAIN)}`],
  ["a byte order mark and CRLF", `\uFEFF${program(MAIN).replaceAll("\n", "\r\n")}`],
])("the tree is found behind %s", async (_, text) => {
  expect(compile(await open(app(text))).config).toMatchObject({ lr: 0.1, model: { width: 8 } });
});

test("another primary config may be chosen, for a program or for its recipe", async () => {
  const cwd = app();
  initProject(cwd, { script: "src/app.py", configName: "eval" });
  for (const name of ["src/app.py", "app"]) {
    const configOf = async (primary) => compile(await open(cwd, primary, name)).config;
    expect(await configOf({ name: "eval" })).toEqual({ split: "test" });
    expect(await configOf({ name: "short/quick" })).toMatchObject({ lr: 1, model: { width: 8 } });
    expect(await configOf({ name: "model/large" })).toEqual({ model: { width: 64 } });
    expect(await configOf({ path: "../configs/model", name: "large" })).toEqual({ width: 64 });
    await expect(configOf({ name: "trian" })).rejects.toThrow("Did you mean train?");
  }
});

test("a program with no config gets the keys that overrides add", async () => {
  const plan = compile(await open(app(program("@hydra.main(version_base=None)"))), ["+lr=1"]);
  expect(plan.config).toEqual({ lr: 1 });
});

test.each([
  ["print('no Hydra here')", "cannot find @hydra.main in"],
  [program("@hydra.main(**settings())"), "recipe bind --hydra"],
  [program('@hydra.main("../configs")'), "Choose with --config-name from eval, train."],
  [program('@hydra.main("conf", "train")'), "there is no folder"],
])("%j is refused", async (text, message) => {
  await expect(open(app(text))).rejects.toThrow(message);
});

test("init writes a recipe for each primary config where nothing chooses one, and says which it left out", () => {
  const cwd = app(program('@hydra.main("../configs")'));
  writeFiles(cwd, { "configs/broken.yaml": "defaults: [absent]" });
  const recipesOf = ({ written }) => written.filter((file) => file.startsWith("recipes/"));
  const forProgram = initProject(cwd, { script: "src/app.py" });
  expect(recipesOf(forProgram)).toEqual(["recipes/app_eval.ts", "recipes/app_train.ts"]);
  expect(forProgram.skipped).toEqual([expect.stringContaining("configs/broken.yaml got no recipe")]);
  expect(recipesOf(initProject(cwd, { config: "configs" }))).toEqual(["recipes/eval.ts", "recipes/train.ts"]);
});

test("explain and diff take a program, and diff --base compares it with a commit", async () => {
  const cwd = app();
  await commitAll(cwd);
  writeFiles(cwd, { "configs/model/large.yaml": "width: 128", "configs/eval.yaml": "split: dev" });
  const printed = async (...args) => (await recipe(cwd, args)).stdout;
  expect(await printed("explain", "src/app.py", "split", "--config-name", "eval")).toContain("configs/eval.yaml:1");
  expect(await printed("diff", "src/app.py", "--config-name=short/quick")).toMatch(/lr +0\.1 -> 1\b/);
  expect(await printed("diff", "--base", "HEAD", "src/app.py")).toMatch(/model\.width +64 -> 128/);
  expect(await printed("diff", "--base", "HEAD", "src/app.py", "--config-name", "eval")).toMatch(/"test" -> "dev"/);
});
