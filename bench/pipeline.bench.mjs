// A pipeline of 100 stages in which nothing has changed, beside Snakemake and DVC on the same graph.
import { join } from "node:path";
import { devPython } from "../scripts/dev-python.mjs";
import { bin, execute, interleave, peerEnvironment, report, scratch } from "./measure.mjs";

const programs = {
  snakemake: join(peerEnvironment("snakemake==9.27.1"), "bin/snakemake"),
  dvc: join(peerEnvironment("dvc==3.67.1"), "bin/dvc"),
};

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

const sourcesOf = ({ name, parents }) => [`data/${name}.txt`, ...parents.map((parent) => `out/${parent}`)];
const ruleOf = (stage) => `
rule ${stage.name}:
    input: code="work.py", sources=${JSON.stringify(sourcesOf(stage))}
    output: "out/${stage.name}"
    shell: "${devPython} work.py {output} {input.sources}"`;
const snakemakes = scratch({
  ...shared,
  Snakefile: `rule all:\n    input: ${JSON.stringify(stages.map(({ name }) => `out/${name}`))}\n${stages.map(ruleOf).join("\n")}\n`,
});

const dvcStageOf = (stage) => {
  const [target, sources] = [`out/${stage.name}`, sourcesOf(stage)];
  const cmd = [devPython, "work.py", target, ...sources].join(" ");
  return [stage.name, { cmd, deps: ["work.py", ...sources], outs: [target] }];
};
const dvcs = scratch({
  ...shared,
  "out/.keep": "",
  "dvc.yaml": JSON.stringify({ stages: Object.fromEntries(stages.map(dvcStageOf)) }),
  ".dvc/config": "[core]\nno_scm = true\nanalytics = false\ncheck_update = false\n",
});

const env = { RECIPE_PYTHON: devPython };
const recipe = () => execute(process.execPath, [bin, "run", "flow", "--json"], { cwd: ours, env });
const snakemake = () => execute(programs.snakemake, ["--cores", "2"], { cwd: snakemakes });
const dvc = () => execute(programs.dvc, ["repro"], { cwd: dvcs, env: { DVC_NO_ANALYTICS: "1" } });
// The first round, which is not measured, does the work.
const time = await interleave({ recipe, snakemake, dvc }, 5);
const reused = Object.values(JSON.parse(recipe()).stages).filter(({ reused }) => reused);
if (reused.length !== stages.length) throw new Error(`only ${reused.length} stages were reused`);

report("100 unchanged stages", time.recipe / 1000, { atMost: 1, unit: " s" });
for (const peer of Object.keys(programs)) {
  const detail = `${time[peer].toFixed(0)} and ${time.recipe.toFixed(0)} ms`;
  report(`${peer} over recipe`, time[peer] / time.recipe, { atLeast: 3, detail });
}
