import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { initProject } from "../../src/codegen/init/init.ts";
import { compile } from "../../src/compile/compile.ts";
import { folder } from "../support/cli.ts";
import { load, refusal } from "../support/plans.ts";

const read = (dir, file) => readFileSync(join(dir, file), "utf8");
const tree = {
  "configs/train.yaml": "trainer: {num_nodes: 2}\nhalf: ${halve:4} # not ${this:one}\nuser: ${oc.env:USER}",
  "configs/eval.yaml": "ckpt: ???",
  "src/train.py": `@hydra.main(\n    version_base="1.3", config_path="../configs", config_name="train.yaml"\n)\ndef main(cfg): ...`,
  "src/eval.py": `@hydra.main('../configs', 'eval')\ndef main(cfg): ...`,
  "src/opaque.py": "@hydra.main(**PARAMS)\ndef main(cfg): ...",
};

test("no file of the user's is changed, and recipes/ gets a tsconfig of its own beside a foreign one", () => {
  const files = { "recipe.yaml": "runs_dir: out", "tsconfig.json": "{}", "hello.py": "mine", ".gitignore": "mine" };
  const dir = folder(files);
  expect(initProject(dir)).toEqual({
    written: ["recipes/llama.ts", "recipes/tsconfig.json", ".recipe/tsconfig.json"],
    kept: ["recipe.yaml", ".gitignore"],
    next: "run llama",
  });
  for (const [file, text] of Object.entries(files)) expect(read(dir, file)).toBe(text);
});

test("a project that has recipes gets only this machine's paths again", () => {
  const dir = folder();
  initProject(dir);
  expect(initProject(dir).written).toEqual([".recipe/tsconfig.json"]);
  expect(read(dir, "tsconfig.json")).not.toContain('"/');
});

test("a Hydra program's decorator names its tree, and the trainer's nodes become the launcher's", async () => {
  const dir = folder(tree);
  initProject(dir, { script: "src/train.py" });
  initProject(dir, { module: "eval" });
  expect(compile(await load(dir, "train"))).toMatchObject({
    task: { kind: "hydra", script: "src/train.py", config_name: "train" },
    launcher: { nodes: 2 },
  });
  expect(compile(await load(dir, "eval")).task).toMatchObject({ module: "eval", config_name: "eval" });
});

test("a tree without a program can be planned, with its own resolvers named", async () => {
  const dir = folder(tree);
  expect(initProject(dir, { config: "configs/train.yaml" }).next).toMatch(/^plan train/);
  expect(read(dir, "recipes/train.ts")).toContain('resolvers: ["halve"]');
  expect(compile(await load(dir, "train"))).toMatchObject({ task: null, config: { half: "${halve:4}" } });
});

test("a config of the ConfigStore is refused where it would overwrite a file, or where the recipe does not name it", () => {
  const program = `cs.store(name="base", node=Base)\n@hydra.main(".", "config")\ndef main(cfg): ...`;
  const init = (defaults) => () =>
    initProject(folder({ "app.py": program, "config.yaml": `defaults: ${defaults}\nlr: 1` }), { script: "app.py" });
  expect(refusal(init("[_self_, base]"))).toContain("config.yaml:1: base is in Python's ConfigStore");
  expect(refusal(init("[db/other, _self_]"))).toContain('hydraRecipe({ config_store: ["db/other"] })');
});

test.each([
  [{ script: "src/opaque.py" }, "Name its primary file"],
  [{ config: "src" }, "holds no YAML file"],
  [{ config: "broken.yaml" }, "broken.yaml:1"],
  [{ config: "configs/train.yaml", script: "gone.py" }, "there is no file"],
  [{ config: "configs/train.yaml" }, "another name with --name"],
])("%j is refused, and nothing is written", (app, message) => {
  const dir = folder({ ...tree, "broken.yaml": "defaults: [absent]", "recipes/train.ts": "// mine" });
  const before = readdirSync(dir, { recursive: true });
  expect(refusal(() => initProject(dir, app))).toContain(message);
  expect(readdirSync(dir, { recursive: true })).toEqual(before);
});
