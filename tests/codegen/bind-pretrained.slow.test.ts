import { existsSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { folder, recipe } from "../support/cli.ts";

const withoutWeights = {
  "recipe.yaml": "",
  "base/config.json": JSON.stringify({
    ...{ model_type: "llama", num_hidden_layers: 1, hidden_size: 16, intermediate_size: 32, vocab_size: 32 },
    num_attention_heads: 2,
  }),
  "base/tokenizer.json": "{}",
};
const index = JSON.stringify({ weight_map: { a: "one.safetensors", b: "two.safetensors" } });

test.each([
  ["no weights", {}, "base has no model.safetensors and no model.safetensors.index.json"],
  ["weights in another format", { "base/pytorch_model.bin": "" }, "write them again with save_pretrained"],
  [
    "only some of its weights",
    { "base/model.safetensors.index.json": index, "base/one.safetensors": "" },
    "./base lacks two.safetensors. Save or download the model again",
  ],
])("bind --hf refuses a folder with %s, and writes nothing", async (_, files, message) => {
  const dir = folder({ ...withoutWeights, ...files });
  const refused = await recipe(dir, ["bind", "--hf", "base"]);
  expect(refused).toMatchObject({ exitCode: 2, stderr: expect.stringContaining(message) });
  expect(existsSync(join(dir, "recipes"))).toBe(false);
});
