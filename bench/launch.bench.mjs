// What it costs to flush the records of 1,000 points to the disk before they are submitted.
// Set BASELINE to the dist/recipe.js of another build to compare with that too.
import { chmodSync } from "node:fs";
import { join } from "node:path";
import { devEnvironment } from "../scripts/dev-python.mjs";
import { bin, execute, median, report, scratch } from "./measure.mjs";
import { startSlurm } from "./test-cluster.mjs";

const { ssh, exec } = startSlurm({ python: devEnvironment });

// The jobs are held, since a thousand trainings would take the cores that are being measured.
const lab = {
  ssh,
  dir: "~/recipe",
  python: "/run/opt/python/bin/python",
  sbatch: { hold: true },
};
// A large sweep is flushed by one call of `sync`, so a `sync` that does nothing gives the launch without it.
const idle = scratch({ sync: "#!/bin/sh\n" });
chmodSync(join(idle, "sync"), 0o755);

const contenders = {
  flushed: { program: bin },
  unflushed: { program: bin, env: { PATH: `${idle}:${process.env.PATH}` } },
  ...(process.env.BASELINE && { baseline: { program: process.env.BASELINE } }),
};
for (const contender of Object.values(contenders)) {
  Object.assign(contender, { cwd: scratch({ "recipe.yaml": JSON.stringify({ clusters: { lab } }) }), seconds: [] });
}

const ROUNDS = 3;
for (let round = 0; round <= ROUNDS; round++) {
  for (const { program, env, cwd, seconds } of Object.values(contenders)) {
    // Otherwise one contender would pay for flushing what the others wrote.
    execute("sync", ["-f", cwd]);
    const args = ["run", "tiny_llama", "--on", "lab", "--detach", "-m", `trainer.seed=range(${round ? 1000 : 2})`];
    const start = performance.now();
    execute(process.execPath, [program, ...args], { cwd, env });
    if (round > 0) seconds.push((performance.now() - start) / 1000);
    exec("scancel", "--user=tester");
  }
}

const { flushed, ...peers } = contenders;
for (const [name, { seconds }] of Object.entries(peers)) {
  report(`launching 1,000 points over the ${name} launch`, median(flushed.seconds) / median(seconds), {
    atMost: 1.2,
    detail: `${median(flushed.seconds).toFixed(2)} and ${median(seconds).toFixed(2)} s`,
  });
}
