// kill -9 of each process that a run has.
import { isAlive } from "../rig/processes.mjs";

const killing = (role, cause) => async (run, dice) => {
  await run.running();
  run.strike(run.find(role, dice), "SIGKILL");
  await run.ends("failed", cause);
};

export const killWorker = killing("worker", /killed by SIGKILL/);

/** The pod's peers end with it, and the status names the pod that was hit. */
const killingInPod = (role) => async (run, dice) => {
  await run.running();
  const pod = dice.pick(await run.site.runningPods(run));
  run.strike(run.site.processIn(pod, run, role), "SIGKILL");
  await run.ends("failed", new RegExp(`the pod ${pod.metadata.name} failed .*exit code 137`));
};

async function killCommand(run) {
  await run.runningInForeground();
  run.strike(run.find("command"), "SIGKILL");
  await run.ends("failed", /launcher was killed/);
}

/** Nothing is left that would end the workers. */
async function killSupervisorAndReaper(run, dice) {
  await run.running();
  for (const role of ["reaper", "supervisor"]) run.strike(run.find(role), "SIGKILL");
  await run.processesEnd(["reaper", "supervisor"]);
  const { state } = await run.status();
  if (run.processes.some((each) => each.role === "worker" && isAlive(each))) await run.isProtected();
  if (state === "running") await run.handle.cancel({ force: dice.flip() });
  await run.ends(state === "running" ? "cancelled" : "failed", /cancelled|launcher was killed/);
}

async function killWorkerThatRestarts(run, dice) {
  await run.resting();
  await run.resume({ restarts: 1 });
  await run.begins();
  run.strike(run.find("worker", dice), "SIGKILL");
  await run.processesEnd(["worker"]);
  await run.begins();
  await run.goesOn();
}

export const kills = [
  { name: "kill-worker", site: "local", share: 55, inflict: killWorker },
  { name: "kill-worker-then-restart", site: "local", share: 20, inflict: killWorkerThatRestarts },
  { name: "kill-supervisor", site: "local", share: 45, inflict: killing("supervisor", /launcher was killed/) },
  { name: "kill-command", site: "local", share: 20, inflict: killCommand },
  { name: "kill-supervisor-and-reaper", site: "local", share: 20, inflict: killSupervisorAndReaper },
  { name: "slurm-kill-worker", site: "job", share: 12, inflict: killWorker },
  { name: "slurm-kill-task-shell", site: "job", share: 10, inflict: killing("task-shell", /SIGKILL|srun failed/) },
  { name: "slurm-kill-srun", site: "job", share: 10, inflict: killing("srun", /srun failed with code 137/) },
  { name: "slurm-kill-supervisor", site: "job", share: 10, inflict: killing("supervisor", /exit record/) },
  { name: "slurm-kill-batch-shell", site: "job", share: 10, inflict: killing("batch-shell", /exit record|batch/) },
  { name: "box-kill-worker", site: "box", share: 10, inflict: killWorker },
  { name: "box-kill-worker-then-restart", site: "box", share: 6, inflict: killWorkerThatRestarts },
  { name: "box-kill-supervisor", site: "box", share: 10, inflict: killing("supervisor", /launcher was killed/) },
  { name: "box-kill-supervisor-and-reaper", site: "box", share: 6, inflict: killSupervisorAndReaper },
  { name: "kubernetes-kill-worker", site: "kubernetes", share: 5, inflict: killWorker },
  { name: "kubernetes-kill-worker-then-restart", site: "kubernetes", share: 4, inflict: killWorkerThatRestarts },
  { name: "kubernetes-kill-supervisor", site: "kubernetes", share: 6, inflict: killingInPod("supervisor") },
  { name: "kubernetes-kill-pod-shell", site: "kubernetes", share: 6, inflict: killingInPod("pod-shell") },
];
