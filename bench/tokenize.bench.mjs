// `recipe tokenize` from an empty cache, as a whole process, against the time that the tokenizers library alone takes to
// give the ids of the same documents, which are in memory already.
import { rmSync } from "node:fs";
import { join } from "node:path";
import { devPython } from "../scripts/dev-python.mjs";
import { root } from "../scripts/shell.mjs";
import { bin, execute, median, report, scratch } from "./measure.mjs";

const ROUNDS = 3;
const MAKE = `
import json, random, sys, tokenizers
words = open(sys.argv[1]).read().split()
random.seed(0)
with open("corpus.jsonl", "w") as file:
    for _ in range(30_000):
        print(json.dumps({"text": " ".join(random.choices(words, k=random.randrange(50, 750)))}), file=file)
model = tokenizers.ByteLevelBPETokenizer()
model.train([sys.argv[1]], vocab_size=2000, special_tokens=["</s>"], show_progress=False)
model.save("tokenizer.json")
`;
const LIBRARY = `
import json, time, tokenizers
model, texts = tokenizers.Tokenizer.from_file("tokenizer.json"), [json.loads(line)["text"] for line in open("corpus.jsonl")]
start = time.perf_counter()
for first in range(0, len(texts), 1000):
    [encoding.ids for encoding in model.encode_batch_fast(texts[first : first + 1000], add_special_tokens=False)]
print(time.perf_counter() - start)
`;

const cwd = scratch({ "recipe.yaml": "" });
execute(devPython, ["-c", MAKE, join(root, "data/sample.txt")], { cwd });
const keys = ["data.paths=[corpus.jsonl]", "data.tokenizer=tokenizer.json", "data.index_mapping_dir=tokens"];
const [ours, library] = [[], []];
for (let round = 0; round < ROUNDS; round++) {
  rmSync(join(cwd, "tokens"), { recursive: true, force: true });
  const start = performance.now();
  execute(process.execPath, [bin, "tokenize", "small_llama", ...keys], { cwd, env: { RECIPE_PYTHON: devPython } });
  ours.push((performance.now() - start) / 1000);
  library.push(Number(execute(devPython, ["-c", LIBRARY], { cwd })));
}
report("the speed of recipe tokenize / that of the library's batches", median(library) / median(ours), {
  atLeast: 0.8,
  detail: `${median(ours).toFixed(1)} s against ${median(library).toFixed(1)} s`,
});
