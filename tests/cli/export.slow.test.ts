import { readdirSync, readFileSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { folder, recipe } from "../support/cli.ts";

const tokenizer = JSON.stringify({ model: { type: "BPE", vocab: { e: 0, t: 1, " ": 2 }, merges: [] } });

test("export writes a run's model and tokenizer, and never over other files", async () => {
  // Neither the trainer nor the export may take the project's modules for Python's.
  const modules = Object.fromEntries(["types", "json", "random", "torch"].map((name) => [`${name}.py`, "1 / 0"]));
  const dir = folder({ "tokenizer.json": tokenizer, "chat_template.jinja": "", "taken/notes.txt": "mine", ...modules });
  const overrides = ["trainer.max_iter=2", "data.tokenizer=tokenizer.json"];
  const run = await recipe(dir, ["run", "tiny_qwen2", ...overrides, "--run-dir", "run"]);
  expect(run.exitCode, run.stderr).toBe(0);

  const exported = await recipe(dir, ["export", "latest", "--to", "models/my model", "--dtype", "bf16", "--json"]);
  expect(exported.stderr).toBe("");
  expect(JSON.parse(exported.stdout)).toMatchObject({ step: 2, to: join(dir, "models/my model") });
  expect(readdirSync(join(dir, "models"))).toEqual(["my model"]);
  expect(readdirSync(join(dir, "models/my model"))).toEqual([
    "chat_template.jinja",
    "config.json",
    "model.safetensors",
    "tokenizer.json",
    "tokenizer_config.json",
  ]);
  const modeOf = (file) => statSync(join(dir, "models/my model", file)).mode;
  expect(modeOf("model.safetensors")).toBe(modeOf("config.json"));
  expect(JSON.parse(readFileSync(join(dir, "models/my model/config.json"), "utf8"))).toMatchObject({
    attention_bias: true,
    torch_dtype: "bfloat16",
  });
  expect(readFileSync(join(dir, "models/my model/model.safetensors"), "latin1")).toContain('"dtype":"BF16"');

  expect(await recipe(dir, ["export", "run", "--to", "taken"])).toMatchObject({
    exitCode: 2,
    stderr: "error: taken already exists. Name a new or empty folder.",
  });
  rmSync(join(dir, "run/checkpoints"), { recursive: true });
  expect(await recipe(dir, ["export", "run", "--to", "none"])).toMatchObject({
    exitCode: 2,
    stderr: `error: ${join(dir, "run")} holds no checkpoint`,
  });
});
