// SIGSTOP of each process that a run has.
import { setTimeout as sleep } from "node:timers/promises";
import { signal } from "../rig/processes.mjs";

/** Some pauses are longer than a heartbeat may be silent. */
const PAUSES = [0, 100, 500, 1500, 7000];

const suspending = (role) => async (run, dice) => {
  await (role === "command" ? run.runningInForeground() : run.running());
  const target = run.find(role, dice);
  run.strike(target, "SIGSTOP");
  await sleep(dice.pick(PAUSES));
  await run.looksLive();
  run.strike(target, "SIGCONT");
  await run.goesOn();
};

/** The old supervisor wakes only when the run has another. */
async function replaceSuspendedSupervisor(run) {
  await run.running();
  const old = run.find("supervisor");
  run.strike(old, "SIGSTOP");
  await run.handle.cancel({ force: true });
  await run.processesEnd(["worker"]);
  await run.isShownAs("cancelled", /cancelled/);
  await run.resume();
  await run.begins();
  signal(old, "SIGCONT");
  await sleep(500);
  await run.goesOn();
}

async function cancelSuspendedWorker(run, dice) {
  await run.running();
  run.strike(run.find("worker", dice), "SIGSTOP");
  await run.cancel({ force: true });
}

const kindsAt = (site, prefix, share, roles) =>
  roles.map((role) => ({ name: `${prefix}suspend-${role}`, site, share, inflict: suspending(role) }));

export const suspensions = [
  ...kindsAt("local", "", 30, ["worker", "supervisor", "reaper"]),
  ...kindsAt("local", "", 15, ["command"]),
  { name: "suspend-supervisor-then-replace", site: "local", share: 15, inflict: replaceSuspendedSupervisor },
  { name: "suspend-worker-then-cancel", site: "local", share: 15, inflict: cancelSuspendedWorker },
  ...kindsAt("job", "slurm-", 12, ["worker", "task-shell", "srun", "supervisor", "batch-shell"]),
  ...kindsAt("box", "box-", 6, ["worker", "supervisor", "reaper"]),
  { name: "box-suspend-supervisor-then-replace", site: "box", share: 5, inflict: replaceSuspendedSupervisor },
  { name: "box-suspend-worker-then-cancel", site: "box", share: 5, inflict: cancelSuspendedWorker },
  ...kindsAt("kubernetes", "kubernetes-", 4, ["worker", "supervisor", "pod-shell"]),
  { name: "kubernetes-suspend-worker-then-cancel", site: "kubernetes", share: 4, inflict: cancelSuspendedWorker },
];
