import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { expect, test } from "vitest";
import { folder, recipe } from "../support/cli.ts";

const letters = [..."abcdefghijklmnopqrstuvwxyz:.\x1b"];
const model = {
  "base/config.json": JSON.stringify({
    ...{ model_type: "qwen3", num_hidden_layers: 1, hidden_size: 16, intermediate_size: 32, vocab_size: 32 },
    ...{ num_attention_heads: 2, num_key_value_heads: 1, max_position_embeddings: 24 },
    rope_scaling: { rope_type: "llama3", factor: 8, low_freq_factor: 1, high_freq_factor: 4 },
  }),
  "base/model.safetensors": "Neither bind nor tokenize opens this file.",
  "base/tokenizer.json": JSON.stringify({
    model: { type: "BPE", vocab: Object.fromEntries(letters.map((letter, id) => [letter, id])), merges: [] },
    decoder: { type: "Fuse" },
  }),
  "base/chat_template.jinja":
    "{% for m in messages %}{{ m.role[0] }}:{{ m.content }}.{% endfor %}{{ 'a:' if add_generation_prompt }}",
};
const chat = JSON.stringify({
  messages: [
    { role: "user", content: "hi" },
    { role: "assistant", content: "yo\x1b" },
  ],
});

test("a bound model's recipe needs no overrides, and tokenize shows its steps with the masked parts marked", async () => {
  const dir = folder({
    ...model,
    "recipe.yaml": "",
    "data/a.jsonl.gz": gzipSync(`${chat}\n`.repeat(40)),
    "recipes/tune.ts": `import { hf_base } from "./models/hf_base.ts";
export default hf_base({ paths: ["data"], format: "chat", global_batch_size: 4, index_mapping_dir: "tokens" });`,
  });
  const bound = await recipe(dir, ["bind", "--hf", "base"]);
  expect(bound.stdout, bound.stderr).toContain("Wrote recipes/models/hf_base.ts");
  expect(await recipe(dir, ["check"])).toMatchObject({ exitCode: 0 });
  expect(JSON.parse((await recipe(dir, ["plan", "tune", "--json"])).stdout).config).toMatchObject({
    model: { hidden_size: 16, head_size: 128, qk_norm: true, rope_scaling: { factor: 8, original_seq_length: 24 } },
    data: { tokenizer: "./base", add_bos: true, seq_length: 24 },
    checkpoint: { load_from: "./base" },
  });

  const prepared = await recipe(dir, ["tokenize", "tune"]);
  expect(prepared.stdout, prepared.stderr).toBe("The data of tune is ready.");
  expect(prepared.stderr).toContain("Tokenizing data/a.jsonl.gz into tokens");
  const shown = await recipe(dir, ["tokenize", "tune", "--show", "3"]);
  expect(shown.stderr).not.toContain("Tokenizing");
  expect(shown.stdout.split("\n").slice(0, 4)).toEqual([
    "--- sample 8, conversation 1 ---",
    "⟦u:hi.a:⟧yo\\u001b.",
    "--- sample 8, conversation 2 ---",
    "⟦u:hi.a:⟧yo\\u001b.",
  ]);
  expect(existsSync(join(dir, "runs"))).toBe(false);

  expect(await recipe(dir, ["bind", "--hf", "base", "--check"])).toMatchObject({ exitCode: 0 });
  const config = join(dir, "base/config.json");
  writeFileSync(config, readFileSync(config, "utf8").replace('"vocab_size":32', '"vocab_size":64'));
  expect(await recipe(dir, ["bind", "--hf", "base", "--check"])).toMatchObject({ exitCode: 1 });
  expect((await recipe(dir, ["bind", "--hf", "base", "--to", "recipes/tune.ts"])).stderr).toContain("left alone");
});

test("the samples of a run come with a warning once its data has changed", async () => {
  const dir = folder({ "recipe.yaml": "", "a.txt": "salt ".repeat(2000) });
  await recipe(dir, ["run", "tiny_llama", "data.paths=[a.txt]", "trainer.max_iter=1", "--run-dir", "out"]);
  const show = () => recipe(dir, ["tokenize", "./out", "--show", "1"]);
  expect(await show()).toMatchObject({ exitCode: 0, stderr: expect.not.stringContaining("warning") });
  writeFileSync(join(dir, "a.txt"), "pepper ".repeat(2000));
  expect((await show()).stderr).toContain("so it did not see these samples");
});

test.each([
  [["--show", "11"], "tiny_llama has no step 11: trainer.max_iter is 10."],
  [["data.paths=[${cluster:data}/a.txt]"], "which only a job can fill. Override it, or add --on."],
  [["data.paths=[absent.txt]"], "Cannot read absent.txt: No such file or directory."],
])("tokenize %s is refused with the cause", async (args, message) => {
  const refused = await recipe(folder(), ["tokenize", "tiny_llama", ...args]);
  expect(refused).toMatchObject({ exitCode: 2, stderr: expect.stringContaining(message) });
});
