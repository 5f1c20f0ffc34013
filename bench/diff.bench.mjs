// `recipe diff --base` after a change to a builder that every recipe shares, so that all of them differ.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { bin, execute, interleave, report, scratch } from "./measure.mjs";

const builder = (layers) => `import { smallLlama } from "recipe-run";
export const house = (width: number) => smallLlama({ num_layers: ${layers}, ffn_hidden_size: width });
`;

const recipe = (index) => `import { sampleText, trainData, trainingRecipe } from "recipe-run";
import { house } from "../lib/house.ts";

export default trainingRecipe({
  model: house(${1024 + 16 * index}),
  data: trainData({ paths: [sampleText], seed: ${index} }),
  trainer: { max_iter: ${100 + index} },
});
`;

function project(count) {
  const recipes = Array.from({ length: count }, (_, index) => [`recipes/r${index}.ts`, recipe(index)]);
  const cwd = scratch({ "lib/house.ts": builder(12), ...Object.fromEntries(recipes) });
  const git = (...args) =>
    execute("git", ["-c", "user.name=bench", "-c", "user.email=bench@localhost", ...args], { cwd });
  git("init");
  git("add", ".");
  git("commit", "--no-gpg-sign", "-m", "Add recipes");
  writeFileSync(join(cwd, "lib/house.ts"), builder(16));
  return (cache = scratch()) => {
    const args = [bin, "diff", "--base", "HEAD", "--json"];
    const { recipes } = JSON.parse(execute(process.execPath, args, { cwd, env: { RECIPE_CACHE: cache } }));
    const changed = recipes.filter(({ changes }) => changes[0]?.after === 16).length;
    if (changed !== count) throw new Error(`${changed} of ${count} recipes were reported`);
  };
}

const [small, large, cache] = [project(200), project(2000), scratch()];
const { cold, warm, tenfold } = await interleave({ cold: small, warm: () => small(cache), tenfold: large }, 3);
report("diff --base, 200 recipes, cold cache", cold / 1000, { atMost: 3, unit: " s" });
report("diff --base, 200 recipes, warm cache", warm / 1000, { atMost: 3, unit: " s" });
report("diff --base, 2,000 recipes against 200", tenfold / cold, { atMost: 12, unit: "x" });
