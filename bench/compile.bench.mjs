// `recipe plan` against Hydra on the same 80-key tree, and how compiling scales.
import assert from "node:assert/strict";
import { rmSync } from "node:fs";
import { join } from "node:path";
import { devPython } from "../scripts/dev-python.mjs";
import { bin, execute, interleave, report, scratch } from "./measure.mjs";

const GROUPS = ["model", "data", "optim", "trainer"];

/** A tree of four groups, with floats, integers, text, flags and references in equal parts. */
function tree(folder, keys) {
  const values = (index) => [index, `${index}.5e-3`, `name_${index}`, true, "${model.key_0}"][index % 5];
  const body = Array.from({ length: keys / GROUPS.length }, (_, index) => `key_${index}: ${values(index)}\n`).join("");
  const options = GROUPS.flatMap((group) =>
    ["small", "large"].map((name) => [`${folder}/${group}/${name}.yaml`, body]),
  );
  const defaults = GROUPS.map((group) => `  - ${group}: small\n`).join("");
  return { [`${folder}/config.yaml`]: `defaults:\n${defaults}  - _self_\n`, ...Object.fromEntries(options) };
}

function recipes(count) {
  const text = (index) => `import { smallLlama, sampleText, trainData, trainingRecipe } from "recipe-run";
export default trainingRecipe({ model: smallLlama(), data: trainData({ paths: [sampleText], seed: ${index} }) });\n`;
  return Object.fromEntries(Array.from({ length: count }, (_, index) => [`recipes/run_${index}.ts`, text(index)]));
}

const cwd = scratch({
  ...tree("conf", 80),
  ...tree("conf_8k", 8000),
  ...tree("conf_80k", 80_000),
  "app.py": `import sys

sys.modules["hydra_plugins"] = None  # Importing the plugins that the tests install would slow Hydra's start.
import hydra

@hydra.main(config_path="conf", config_name="config", version_base="1.3")
def main(config): ...

main()
`,
  "points.py": `import os, sys, time
from hydra import compose, initialize_config_dir
from omegaconf import OmegaConf

with initialize_config_dir(os.path.abspath("conf"), version_base="1.3"):
    start = time.perf_counter()
    for point in range(int(sys.argv[1])):
        OmegaConf.to_container(compose("config", ["model=large", f"model.key_0={point}"]), resolve=True)
    print(time.perf_counter() - start)
`,
});
const env = { RECIPE_CACHE: join(cwd, "cache") };
const recipe = (args, folder = cwd) => execute(process.execPath, [bin, ...args], { cwd: folder, env });
const ms = (time) => `${Math.round(time)} ms`;

const overrides = ["model=large", "model.key_0=5"];
const hydra = () => execute(devPython, ["app.py", ...overrides, "--cfg", "job", "--resolve"], { cwd });
const ours = JSON.parse(recipe(["plan", "conf/config.yaml", ...overrides, "--json"])).config;
assert.equal(hydra().match(/key_\d+/g).length, Object.values(ours).flatMap(Object.keys).length);

const once = await interleave(
  {
    node: () => execute(process.execPath, ["-e", "0"]),
    hydra,
    tree: () => recipe(["plan", "conf/config.yaml", ...overrides, "--resolve"]),
    llama: () => recipe(["plan", "small_llama", "trainer.max_iter=5"]),
  },
  15,
);
report("Hydra's --cfg job --resolve / a bare Node start", once.hydra / once.node, {
  detail: `${ms(once.hydra)} / ${ms(once.node)}`,
});
report("recipe plan, the 80-key tree / Hydra", once.tree / once.hydra, { atMost: 0.25, detail: ms(once.tree) });
report("recipe plan small_llama / Hydra", once.llama / once.hydra, { atMost: 0.25, detail: ms(once.llama) });

// Hydra is timed on a sample and without its start-up. We are timed on all points, as a whole process.
const SAMPLE = 20;
const sweep = (points, ...flags) =>
  recipe(["plan", "conf/config.yaml", "-m", "model=large", `model.key_0=range(${points})`, ...flags]);
let hydraSeconds = Infinity;
const swept = await interleave(
  {
    hydra: () => {
      hydraSeconds = Math.min(hydraSeconds, Number(execute(devPython, ["points.py", String(SAMPLE)], { cwd })));
    },
    table: () => sweep(1000),
    json: () => sweep(1000, "--json"),
    llama: () => recipe(["plan", "small_llama", "-m", "data.seed=range(1000)"]),
    tenfold: () => sweep(10_000),
  },
  3,
);
const hydraMs = (hydraSeconds / SAMPLE) * 1000 * 1000;
report("Hydra / recipe plan -m, 1,000 points", hydraMs / swept.table, {
  atLeast: 100,
  detail: `${ms(hydraMs)} / ${ms(swept.table)}`,
});
report("the same with --json", hydraMs / swept.json, { atLeast: 100, detail: ms(swept.json) });
report("the same for small_llama", hydraMs / swept.llama, { atLeast: 100, detail: ms(swept.llama) });

const [few, many] = [20, 200].map((count) => scratch(recipes(count)));
function listCold(folder) {
  rmSync(env.RECIPE_CACHE, { recursive: true, force: true });
  recipe(["list"], folder);
}
const scaled = await interleave(
  {
    keys: () => recipe(["plan", "conf_8k/config.yaml", "--json"]),
    moreKeys: () => recipe(["plan", "conf_80k/config.yaml", "--json"]),
    recipes: () => listCold(few),
    moreRecipes: () => listCold(many),
  },
  3,
);
const tenfold = (label, more, less) => report(label, more / less, { atMost: 12, detail: `${ms(more)} / ${ms(less)}` });
tenfold("10,000 points / 1,000", swept.tenfold, swept.table);
tenfold("80,000 keys / 8,000", scaled.moreKeys, scaled.keys);
tenfold("200 recipes / 20, loaded with an empty cache", scaled.moreRecipes, scaled.recipes);
