import { cpSync, existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { Project } from "ts-morph";
import { beforeAll, describe, expect, test } from "vitest";
import { typeOptions } from "../../src/codegen/type-options.ts";
import { compile } from "../../src/compile/compile.ts";
import { planText } from "../../src/plan/plan-file.ts";
import { folder, recipe, root, writeFiles } from "../support/cli.ts";
import { load, refusal } from "../support/plans.ts";
import { buildTypes, problemsIn } from "./support.ts";

beforeAll(buildTypes);

const recipeOf = (
  config,
  task = "shop.models.show",
) => `import { defineRecipe, float, pythonFunction } from "recipe-run";
import * as py from "./bindings.ts";
export default defineRecipe({ task: pythonFunction("${task}"), config: ${config} });
`;
const bindingsOf = (dir) => readFileSync(join(dir, "recipes/bindings.ts"), "utf8");

let count = 0;
/** Compiles a config of one node, `it`, made by this call. */
async function compiler(dir, call) {
  const name = `.case${count++}.ts`;
  writeFiles(dir, { [`recipes/${name}`]: recipeOf(`{ it: py.${call} }`) });
  const loaded = await load(dir, `recipes/${name}`);
  return (...overrides) => compile(loaded, overrides);
}

describe("a project's own code", () => {
  const dir = folder({ "recipe.yaml": "" });
  const names = "Net untyped forwards anything_goes unpacks stack nothing optimizer Training Limits".split(" ");
  beforeAll(async () => {
    cpSync(join(root, "tests/fixtures/bind"), dir, { recursive: true });
    const bound = await recipe(dir, ["bind", ...names.map((name) => `shop.models.${name}`)]);
    expect(bound.stderr).toBe("");
  });

  test("floats, enums, nested records and partials reach Python as what the signature says", async () => {
    const config = `{
      net: py.Net({ width: 8, depth: 2, dropout: 0, activation: "gelu", sizes: [1, 2], label: "x" }),
      training: py.Training({ schedule: { warmup: 1 } }),
      limits: py.Limits({ batch: 4, home: "https://example.org/" }),
      optimizer: py.optimizer({ lr: 1 }),
      untyped: py.untyped({ rate: 2, count: 0.5, size: null }),
    }`;
    writeFiles(dir, { "recipes/all.ts": recipeOf(config) });
    const run = await recipe(dir, ["run", "all", "net.level=HIGH", "net.seed=7"]);
    const logs = await recipe(dir, ["logs", "latest"]);
    expect(run.exitCode, run.stderr).toBe(0);
    expect(logs.stdout).toContain(
      "net (8, 0.0, <Activation.GELU: 'gelu'>, <Level.HIGH: 2>, 'rms', [1.0, 2.0]) ('net', 2, 7) x",
    );
    expect(logs.stdout).toContain(
      "others Schedule(warmup=1.0) rate=0.5 batch_size=4 home=HttpUrl('https://example.org/') ('weights', 1.0) (2.0, 0.5, None)",
    );
  });

  test("a plan holds only what the recipe chose, and an enum's name and value give one plan", async () => {
    const net = await compiler(dir, "Net({ width: 8, depth: 2 })");
    expect(net().config.it).toEqual({ _target_: "shop.models.Net", width: 8, depth: 2 });
    expect(net("it.activation=GELU").hash).toBe(net("it.activation=gelu").hash);
    expect(net("it.dropout=inf").config.it.dropout).toBe(Infinity);
  });

  test.each([
    ["Net({ width: 8, depth: 2, sead: 1 })", "Did you mean seed?"],
    ["Net({ width: 8, depth: 2, name: 'given by the subclass' })", "is not a known key"],
    ["Net({ width: 8 })", /it\.depth.*\n.*is required/],
    ["Net({ width: 1.5, depth: 2 })", "must be a whole number"],
    ["Net({ width: 8, depth: 2, norm: 'rsm' })", "Did you mean rms?"],
    ["Net({ width: 8, depth: 2, activation: 'tanh' })", "must be one of RELU, GELU, relu, gelu"],
    ["Net({ width: 8, depth: 2, sizes: ['a'] })", "must be a number"],
    ["Net({ width: 8, depth: 2, encoder: { depth: 1 } })", "Use a builder"],
    ["forwards({ rat: 2 })", "Did you mean rate?"],
    ["forwards({ count: 2 })", "is not a known key"],
    ["anything_goes({ widht: 2 })", "Did you mean width?"],
    ["unpacks({ color: 'red' })", "Did you mean colour?"],
    ["optimizer({})", /it\.lr.*\n.*is required/],
    ["Training({ derived: 1 })", "is not a known key"],
    ["Training({ schedule: { warmpu: 1 } })", "Did you mean warmup?"],
    ["Limits({ batch: 1, rate: 2 })", "must be at most 1"],
  ])("%s is refused at plan", async (call, message) => {
    expect(refusal(await compiler(dir, call))).toMatch(message);
  });

  test.each([
    ["Net({ _partial_: true })", { _partial_: true }],
    ["Net({ _args_: [8], depth: 2 })", { _args_: [8], depth: 2 }],
    [
      "Net({ width: 1, depth: 1, exotic: [1], encoder: py.untyped() })",
      { encoder: { _target_: "shop.models.untyped" } },
    ],
    ["anything_goes({ colour: 'red' })", { colour: "red" }],
    ["optimizer({ lr: 0.1 })", { _partial_: true }],
    ["optimizer({ lr: 0.1, _partial_: false })", { _partial_: false }],
    ["Training({ tags: ['a'], parent: py.Training() })", { parent: { _target_: "shop.models.Training" } }],
  ])("%s is accepted", async (call, expected) => {
    expect((await compiler(dir, call))().config.it).toMatchObject(expected);
  });

  test("docstrings of every style become doc comments that stay text", () => {
    const text = bindingsOf(dir);
    for (const doc of ["Where randomness starts.", "How wide it is.", "How fast.", "The share of steps.", "Labels."]) {
      expect(text).toContain(doc);
    }
    expect(text).toContain("A share.\n   * @default 0.5");
    expect(text).toContain("A net *\\/ process.exit(7); /* with a hostile docstring. \\@deprecated");
  });

  test("an editor shows an argument's docstring, and a red line under a misspelt one", () => {
    writeFiles(dir, { "tsconfig.json": JSON.stringify({ compilerOptions: typeOptions(), files: [] }) });
    const project = new Project({ tsConfigFilePath: join(dir, "tsconfig.json") });
    const text = recipeOf(`{
      fine: py.stack({ _args_: [py.Net({ width: 1, activation: "RELU" }), py.nothing({ _partial_: true })] }),
      wrong: py.Net({ widht: 1 }),
    }`);
    const file = project.createSourceFile(join(dir, "recipes/editing.ts"), text).getFilePath();
    project.addSourceFileAtPath(join(dir, "recipes/bindings.ts"));
    const service = project.getLanguageService().compilerObject;
    expect(service.getSemanticDiagnostics(join(dir, "recipes/bindings.ts")).map((one) => one.messageText)).toEqual([]);
    expect(service.getSemanticDiagnostics(file).map(({ start }) => start)).toEqual([text.indexOf("widht")]);
    expect(service.getQuickInfoAtPosition(file, text.indexOf("width")).documentation[0].text).toBe("How wide it is.");
  });
});

describe("keeping builders in step with Python", () => {
  const source = (args) => `def make(${args}):\n    pass\n`;

  test("--check finds its files itself, ignores formatting, writes nothing and names what moved", async () => {
    const dir = folder({ "recipe.yaml": "", "a.py": source("size: str = '1/2', old: str = ''"), "b.py": source("") });
    await recipe(dir, ["bind", "a.make", "--to", "lib/py.ts"]);
    const file = join(dir, "lib/py.ts");
    const renamed = readFileSync(file, "utf8").replace("const make", "const makeA");
    const style = ["format", "--stdin-file-path=py.ts", "--line-width=40", "--javascript-formatter-quote-style=single"];
    const { stdout: formatted } = await execa("biome", style, { input: renamed, preferLocal: true });
    writeFileSync(file, `\uFEFF${formatted.replaceAll("\n", "\r\n")}`);
    expect(await recipe(dir, ["bind", "--check"])).toMatchObject({ exitCode: 0 });

    writeFiles(dir, { "a.py": source("size: str = '1:2', new: str = ''") });
    const stale = await recipe(join(dir, "lib"), ["bind", "--check"]);
    expect(stale.stdout).toContain("a.make: added new; removed old; changed size");
    expect(stale.exitCode).toBe(1);
    expect(readFileSync(file, "utf8")).toContain("old");

    const { stdout } = await recipe(dir, ["bind", "b.make", "--to", "lib/py.ts", "--json"]);
    expect(JSON.parse(stdout).files[0].builders.map(({ name }) => name)).toEqual(["makeA", "make"]);
    writeFiles(dir, { "a.py": "" });
    const gone = await recipe(dir, ["bind", "--check"]);
    expect([gone.exitCode, gone.stdout]).toEqual([1, expect.stringContaining("cannot find a.make")]);
  });

  test("bad names, failing imports and other people's files are refused, and nothing is written", async () => {
    const dir = folder({
      "recipe.yaml": "",
      "a.py": source(""),
      "bad.py": "raise OSError('no GPU')",
      "own.ts": "1;",
      "json.py": "1 / 0",
    });
    const cases = [
      [["a.make", "a.maek"], 2, "Did you mean make?"],
      [["bad.make"], 3, "OSError: no GPU"],
      [["a.py"], 2, "not a dotted name"],
      [["a.make", "--to", "own.ts"], 2, "was not written by recipe bind"],
      [["--check"], 2, "no builders yet"],
    ];
    for (const [args, code, message] of cases) {
      const { exitCode, stderr } = await recipe(dir, ["bind", ...args]);
      expect([exitCode, stderr]).toEqual([code, expect.stringContaining(message)]);
    }
    expect(existsSync(join(dir, "recipes"))).toBe(false);
    expect(readFileSync(join(dir, "own.ts"), "utf8")).toBe("1;");
  });
});

test("AdamW, Lightning's Trainer and Qwen2Config are bound, checked with no Python, and built", async () => {
  const dir = folder({
    "recipe.yaml": "",
    "use.py": `import torch
def main(config):
    optimizer = config["optimizer"]([torch.nn.Parameter(torch.ones(1))])
    trainer, model = config["trainer"], config["model"]
    print("built", optimizer.defaults["lr"], trainer.max_steps, trainer.limit_val_batches, model.hidden_size, model.initializer_range)
`,
    "recipes/real.ts": recipeOf(
      `{
      optimizer: py.AdamW({ lr: 1, betas: [0.9, 0.95] }),
      trainer: py.Trainer({ max_steps: 3, limit_val_batches: float(1), precision: "32-true", logger: false }),
      model: py.Qwen2Config({ hidden_size: 64, initializer_range: 1, rope_theta: 1e6 }),
    }`,
      "use.main",
    ),
    "recipes/typos.ts": recipeOf(`{
      optimizer: py.AdamW({ weight_decy: 0.1 }),
      trainer: py.Trainer({ max_step: 3 }),
      model: py.Qwen2Config({ hiden_size: 64 }),
    }`),
  });
  const bound = await recipe(dir, ["bind", "torch.optim.AdamW", "lightning.Trainer", "transformers.Qwen2Config"]);
  expect(bound.exitCode, bound.stderr).toBe(0);

  const planned = await recipe(dir, ["plan", "typos"], { env: { PATH: "", RECIPE_PYTHON: "" } });
  const { lines } = await problemsIn(dir);
  for (const [index, meant] of ["weight_decay", "max_steps", "hidden_size"].entries()) {
    expect(planned.stderr).toContain(`Did you mean ${meant}?`);
    expect(lines).toContainEqual(expect.stringMatching(`typos.ts:${index + 4}: .*Did you mean to write '${meant}'`));
  }
  expect(lines.filter((line) => !line.startsWith("recipes/typos.ts"))).toEqual([]);

  expect(planText(compile(await load(dir, "real")))).toContain('"lr": 1.0');
  const run = await recipe(dir, ["run", "real"]);
  expect(run.exitCode, run.stderr).toBe(0);
  expect((await recipe(dir, ["logs", "latest"])).stdout).toContain("built 1.0 3 1.0 64 1.0");
});
