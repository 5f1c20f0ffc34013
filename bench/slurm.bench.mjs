// Submitting and following on the test cluster, over SSH. Remote commands are counted in sshd's log.
import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { devEnvironment } from "../scripts/dev-python.mjs";
import { bin, execute, median, report, scratch } from "./measure.mjs";
import { startSlurm } from "./test-cluster.mjs";

const { dir, ssh, exec: slurm } = startSlurm({ python: devEnvironment });
writeFileSync(join(dir, "sshd.d/log.conf"), "LogLevel VERBOSE\n");

// The jobs are held, since a thousand trainings would take the cores that are being measured.
const lab = {
  ssh,
  dir: "~/recipe",
  python: "/run/opt/python/bin/python",
  sbatch: { hold: true },
};
const cwd = scratch({ "recipe.yaml": JSON.stringify({ clusters: { lab } }) });
const sessions = () => readFileSync(join(dir, "log/sshd.log"), "utf8").split("Starting session").length;
const jobQueries = () => Number(/REQUEST_JOB_INFO_SINGLE.*?count:(\d+)/.exec(slurm("sdiag"))?.[1] ?? 0);

function measure(...args) {
  const [before, start] = [sessions(), performance.now()];
  const stdout = execute(process.execPath, [bin, ...args], { cwd });
  return { stdout: stdout.trim(), seconds: (performance.now() - start) / 1000, commands: sessions() - before };
}
const submit = (...args) => measure("run", "tiny_llama", "--on", "lab", "--detach", ...args);
const seconds = (results) => median(results.map((result) => result.seconds));

submit();
const singles = Array.from({ length: 5 }, () => submit());
report("remote commands to submit unchanged code", singles[0].commands, { atMost: 4 });
report("submitting one run", seconds(singles), { unit: " s" });

const sweeps = Array.from({ length: 3 }, () => submit("-m", "trainer.seed=range(1000)"));
assert.equal(slurm("squeue", "--noheader", "--array").trim().split("\n").length, 3006);
report("compiling and submitting 1,000 points", seconds(sweeps), { atMost: 5, unit: " s" });

const before = jobQueries();
const poll = measure("status", sweeps[0].stdout.split("\n")[0]);
report("status queries in one poll of 1,000 points", jobQueries() - before, { atMost: 1, atLeast: 1 });
report("remote commands in that poll", poll.commands, { atMost: 1, detail: `${poll.seconds.toFixed(1)} s in all` });
