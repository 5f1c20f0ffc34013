// What Slurm does to jobs, and what happens to Slurm.
import assert from "node:assert/strict";
import { family, hasVariable, isAlive, signal } from "../rig/processes.mjs";
import { all, until } from "../rig/until.mjs";

const each = (runs, act) => all(runs.map(act));

function assertSaved(run, attempt) {
  const hasSaved = run.journal.entries("stopped").some((entry) => entry.attempt === attempt && entry.rank === 0);
  assert.ok(hasSaved, `attempt ${attempt} was ended before it could save`);
}

/** Slurm sends the signal as it would before the limit, for which a test would have to wait a minute. */
export async function warn(run) {
  await run.running();
  const { attempt } = run;
  await run.site.asRoot(`scancel --batch --signal=USR1 ${run.job}`);
  await run.isRequeued(/ran out of time/);
  assertSaved(run, attempt);
}

const preempting = (graceSeconds) => async (runs) => {
  await each(runs, (run) => run.running());
  const attempts = runs.map(({ attempt }) => attempt);
  await runs[0].site.asRoot(`scontrol update PartitionName=low GraceTime=${graceSeconds}
    sbatch --partition=gpu --nodes=2 --ntasks=64 --mem=100 --chdir=/tmp --output=/dev/null --wrap true`);
  await each(runs, (run) => run.isRequeued(/preempted/));
  for (const [index, run] of runs.entries()) assertSaved(run, attempts[index]);
};

/** Every run here has both nodes, and its batch script on the first. */
const losing = (node) => async (runs, dice) => {
  await each(runs, (run) => run.running());
  const { site } = runs[0];
  const isThere = (process) => hasVariable(process, `SLURMD_NODENAME=${node}`);
  for (const run of runs) assert.equal(isThere(run.find("supervisor")), node === "node1");
  // A node that has lost its power says nothing more, while one that is only marked as down still ends its jobs.
  const victims = dice.flip() ? runs.flatMap(({ processes }) => processes.filter(isThere)) : [];
  for (const victim of victims) signal(victim, "SIGSTOP");
  try {
    await site.asRoot(`scontrol update NodeName=${node} State=down Reason=fault`);
    for (const victim of victims) signal(victim, "SIGKILL");
    await each(runs, (run) => run.processesEnd());
  } finally {
    await site.asRoot(`scontrol update NodeName=${node} State=resume`);
  }
  await each(runs, (run) => run.isRequeued(/lost node|node failed/));
};

async function restartController(runs, dice) {
  await each(runs, (run) => run.running());
  const { site } = runs[0];
  const controller = family(site.init).find(({ role }) => role === "controller");
  runs[0].strike(controller, "SIGTERM");
  await until(() => !isAlive(controller), "the controller to end");
  const crashed = runs.filter(() => dice.below(3) === 0);
  const others = runs.filter((run) => !crashed.includes(run));
  try {
    for (const run of crashed) run.strike(run.find("worker", dice), "SIGKILL");
    if (dice.flip()) await each(others, (run) => run.looksLive());
  } finally {
    await site.asRoot("setsid slurmctld -D >>/run/cluster/log/slurmctld.log 2>&1 </dev/null &");
    await until(() => site.asRoot("squeue").then(Boolean, () => false), "the controller to answer");
  }
  await all([...others.map((run) => run.goesOn()), ...crashed.map((run) => run.ends("failed", /SIGKILL/))]);
}

export const scheduler = [
  { name: "slurm-time-limit-warning", site: "job", share: 16, inflict: warn },
  { name: "slurm-preemption", site: "cluster", share: 16, inflict: preempting(0) },
  { name: "slurm-preemption-with-grace", site: "cluster", share: 16, inflict: preempting(60) },
  { name: "slurm-lost-batch-node", site: "cluster", share: 16, inflict: losing("node1") },
  { name: "slurm-lost-other-node", site: "cluster", share: 16, inflict: losing("node2") },
  { name: "slurm-controller-restart", site: "cluster", share: 16, inflict: restartController },
];
