// A gigabyte of output: the peak memory of each command that passes it on, into a pipe whose reader starts late.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { bin, execute, interleave, report, scratch } from "./measure.mjs";

const BYTES = 2 ** 30;
const dir = scratch({
  "recipe.yaml": "",
  "chatty.sh": `yes "$(printf '%0127d' 0)" | head -c ${BYTES}`,
  "recipes/chatty.ts": `import { command, defineRecipe } from "recipe-run";
    export default defineRecipe({ task: command(["sh", "chatty.sh"]), config: {} });`,
  "peak.cjs":
    'process.on("exit", () => require("fs").writeFileSync("peak.txt", String(process.resourceUsage().maxRSS / 1024)));',
});
const options = { cwd: dir, env: { RECIPE_CACHE: join(dir, "runs/.cache"), NODE: process.execPath, BIN: bin } };
const shell = (script) => execute("bash", ["-o", "pipefail", "-c", script], options);

for (const [label, args] of [
  ["run", "run chatty --run-dir runs/r"],
  ["logs", "logs runs/r"],
  ["logs --json", "logs runs/r --json"],
  ["exec --tee", "exec --tee 3 --log-dir /dev/null --no-python sh chatty.sh"],
]) {
  const passed = Number(shell(`"$NODE" --require ./peak.cjs "$BIN" ${args} 2>&1 | (sleep 2; wc -c)`));
  if (passed < BYTES) throw new Error(`${label} passed on only ${passed} bytes`);
  const peak = Number(readFileSync(join(dir, "peak.txt"), "utf8"));
  report(`${label}: peak memory for 1 GiB into a pipe`, peak, { atMost: 150, unit: " MiB" });
}

const time = await interleave(
  {
    logs: () => shell('"$NODE" "$BIN" logs runs/r | wc -c'),
    cat: () => shell("cat runs/r/attempts/0/logs/rank-0.log | wc -c"),
  },
  3,
);
report("logs of 1 GiB / cat", time.logs / time.cat, { detail: `${time.logs.toFixed(0)} ms` });
