// Pulls one large file from the test cluster, beside scp. `node bench/pull.bench.mjs --megabytes 5000 --rounds 3` sets
// the size, which the temporary folder must be able to hold twice.
import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { appendFileSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { devEnvironment } from "../scripts/dev-python.mjs";
import { bin, execute, median, report, scratch } from "./measure.mjs";
import { startSlurm } from "./test-cluster.mjs";

const options = { megabytes: { type: "string", default: "1000" }, rounds: { type: "string", default: "3" } };
const { values } = parseArgs({ options });
const [megabytes, rounds] = [Number(values.megabytes), Number(values.rounds)];
assert(megabytes >= 1 && rounds >= 1, "--megabytes and --rounds take a number, 1 or more");

const { dir, ssh } = startSlurm({ python: devEnvironment });
const lab = { ssh, dir: "~/recipe", python: "/run/opt/python/bin/python", node: false };
const cwd = scratch({
  "recipe.yaml": JSON.stringify({ clusters: { lab } }),
  "recipes/idle.ts": `import { command, defineRecipe } from "recipe-run";
    export default defineRecipe({ task: command(["true"]), config: {} });`,
  "peak.cjs": `process.on("exit", () => require("node:fs").writeFileSync("peak", String(process.resourceUsage().maxRSS)));`,
});
const { id } = JSON.parse(execute(process.execPath, [bin, "run", "idle", "--on", "lab", "--json"], { cwd }));
const remote = `recipe/runs/idle/${id}/large`;
const source = join(dir, "home", remote);
for (let written = 0; written < megabytes; written++) appendFileSync(source, randomBytes(1e6));
execute("sync", [source]);

const copy = join(cwd, "runs/idle", id, "large");
function secondsToCopy(program, args) {
  const start = performance.now();
  execute(program, args, { cwd });
  const seconds = (performance.now() - start) / 1000;
  execute("cmp", [source, copy]);
  rmSync(copy);
  return seconds;
}

const [ours, theirs, peaks] = [[], [], []];
for (let round = 0; round < rounds; round++) {
  theirs.push(secondsToCopy("scp", ["-q", "-F", ssh.config, `cluster:${remote}`, copy]));
  ours.push(secondsToCopy(process.execPath, ["--require", "./peak.cjs", bin, "pull", id, "large"]));
  peaks.push(Number(readFileSync(join(cwd, "peak"), "utf8")) / 1024);
}
const detail = `${median(ours).toFixed(2)} s, and scp ${median(theirs).toFixed(2)} s`;
report(`speed of pulling ${megabytes} MB, over scp's`, median(theirs) / median(ours), { atLeast: 0.8, detail });
report("peak memory of the recipe process", Math.max(...peaks), { atMost: 200, unit: " MiB" });
