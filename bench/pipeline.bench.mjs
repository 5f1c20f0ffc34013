// A pipeline of 100 stages in which nothing has changed, beside Snakemake on the same graph.
import { existsSync } from "node:fs";
import { dirname, join } from "node:path";
import { devEnvironment, devPython } from "../scripts/dev-python.mjs";
import { bin, execute, interleave, report, scratch } from "./measure.mjs";

const SNAKEMAKE = "snakemake==9.27.1";
const peer = join(dirname(devEnvironment), SNAKEMAKE);
if (!existsSync(join(peer, "bin/snakemake"))) {
  execute(devPython, ["-m", "venv", peer]);
  execute(join(peer, "bin/pip"), ["install", "--quiet", SNAKEMAKE]);
}

// Ten rows of ten. Each stage has a setting and an input of its own, and reads two stages of the row before.
const stages = Array.from({ length: 100 }, (_, index) => ({
  name: `s${index}`,
  parents: index < 10 ? [] : [index - 10, index - 10 - (index % 10) + ((index + 1) % 10)].map((other) => `s${other}`),
}));
const shared = {
  ...Object.fromEntries(stages.map(({ name }) => [`data/${name}.txt`, name.repeat(25_000)])),
  "work.py": `
import sys
from pathlib import Path

def write(target, sources):
    Path(target).write_text(str(sum(len(Path(source).read_text()) for source in sources)))

if __name__ == "__main__":
    write(sys.argv[1], sys.argv[2:])
`,
};

const stageOf = ({ name, parents }) => {
  const sources = [`data/${name}.txt`, ...parents.map((parent) => `\${stage:${parent}.dir}/out`)];
  return `${name}: { recipe: work.with({ sources: ${JSON.stringify(sources)} }), inputs: ["data/${name}.txt"] },`;
};
const ours = scratch({
  ...shared,
  "recipe.yaml": "",
  "recipes/flow.ts": `
import { definePipeline, defineRecipe, pythonFunction } from "recipe-run";
const config = { target: "\${run:dir}/out", sources: [""] };
const work = defineRecipe({ task: pythonFunction("work.write", { kwargs: true }), config });
export default definePipeline({ stages: {\n${stages.map(stageOf).join("\n")}\n} });`,
});

const ruleOf = ({ name, parents }) => `
rule ${name}:
    input: code="work.py", sources=${JSON.stringify([`data/${name}.txt`, ...parents.map((parent) => `out/${parent}`)])}
    output: "out/${name}"
    shell: "${devPython} work.py {output} {input.sources}"`;
const theirs = scratch({
  ...shared,
  Snakefile: `rule all:\n    input: ${JSON.stringify(stages.map(({ name }) => `out/${name}`))}\n${stages.map(ruleOf).join("\n")}\n`,
});

const env = { RECIPE_PYTHON: devPython };
const recipe = () => execute(process.execPath, [bin, "run", "flow", "--json"], { cwd: ours, env });
const snakemake = () => execute(join(peer, "bin/snakemake"), ["--cores", "2"], { cwd: theirs });
// The first round, which is not measured, does the work.
const time = await interleave({ recipe, snakemake });
const reused = Object.values(JSON.parse(recipe()).stages).filter(({ reused }) => reused);
if (reused.length !== stages.length) throw new Error(`only ${reused.length} stages were reused`);

report("100 unchanged stages", time.recipe / 1000, { atMost: 1, unit: " s" });
report("Snakemake over recipe", time.snakemake / time.recipe, {
  atLeast: 3,
  detail: `${time.snakemake.toFixed(0)} and ${time.recipe.toFixed(0)} ms`,
});
