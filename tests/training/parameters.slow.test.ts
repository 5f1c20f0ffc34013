import { join } from "node:path";
import { execa } from "execa";
import { compile } from "recipe-run";
import { expect, test } from "vitest";
import { isDecayed, parameterNames } from "../../src/training/parameter-groups.ts";
import { devPython, root } from "../support/cli.ts";

const COUNT = `
import json, sys, torch
from recipe_worker import instantiate
with torch.device("meta"):
    models = [dict(instantiate(model).named_parameters()) for model in json.load(sys.stdin)]
print(json.dumps([
    {"count": sum(map(torch.numel, model.values())), "decayed": {name: model[name].ndim > 1 for name in model}}
    for model in models
]))
`;

test("the compiler's count and names of the parameters are the live model's", async () => {
  const cases = [
    "small_llama",
    "llama3_ci",
    "llama3_8b",
    "qwen2_5_7b",
    "tiny_moe",
    "tiny_llama model.qk_norm=true model.head_size=12",
    "tiny_qwen2 model.tie_embeddings=true",
  ];
  const plans = await Promise.all(
    cases
      .map((line) => line.split(" "))
      .map(async ([name, ...overrides]) => compile((await import(`../../recipes/${name}.ts`)).default, overrides)),
  );
  const input = JSON.stringify(plans.map(({ config }) => config.model));
  const { stdout } = await execa(devPython, ["-c", COUNT], { input, cwd: join(root, "worker") });
  expect(JSON.parse(stdout)).toEqual(
    plans.map(({ config, derived }) => ({
      count: derived.parameters,
      decayed: Object.fromEntries(parameterNames(config.model).map((name) => [name, isDecayed(name)])),
    })),
  );
});
