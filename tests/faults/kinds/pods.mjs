// What Kubernetes and its administrators do to pods and Jobs.
import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { all, until } from "../rig/until.mjs";
import { cancelForGood } from "./races.mjs";

const jobOf = (pod) => pod.metadata.ownerReferences[0].name;
const disruptedJobs = new Set();

/** Kubernetes doubles its wait with each pod that a Job has lost, so a Job that has lost one makes way for another. */
async function podsToDisrupt(run) {
  await run.running();
  const pods = await run.site.runningPods(run);
  if (disruptedJobs.has(jobOf(pods[0]))) return run.resting().then(() => podsToDisrupt(run));
  disruptedJobs.add(jobOf(pods[0]));
  return pods;
}

function assertAllSaved(run, attempt) {
  const saved = run.journal.entries("stopped").filter((entry) => entry.attempt === attempt);
  assert.equal(saved.length, run.ranks, `not every rank of attempt ${attempt} could save`);
}

const evicting = (choose) => async (run, dice) => {
  const pods = choose(await podsToDisrupt(run));
  const { attempt } = run;
  const evictSoon = (pod) => sleep(dice.pick([0, 0, 200, 1000])).then(() => run.site.evict(pod));
  await all(pods.map(evictSoon));
  await run.isRequeued(/preempted/, ["worker"]);
  assertAllSaved(run, attempt);
  await run.goesOn();
};

/** A worker that does not answer is killed when its grace is over, and the run still goes on. */
async function evictSuspendedWorker(run, dice) {
  await run.resting();
  await run.resume({ overrides: ["launcher.grace=2"] });
  await run.begins();
  const pod = dice.pick(await podsToDisrupt(run));
  const workers = run.processes.filter(({ role }) => role === "worker");
  for (const worker of dice.below(3) > 0 ? workers : [dice.pick(workers)]) run.strike(worker, "SIGSTOP");
  await run.site.evict(pod);
  await run.isRequeued(/preempted/, ["worker"]);
  // The next fault gets the usual grace.
  await run.cancel({ force: true });
  await run.resume({ overrides: ["launcher.grace=60"] });
  await run.begins();
}

/** The pod still gets a TERM, and is killed two seconds later. One that has not ended by then fails its Job. */
async function removeWithoutGrace(run, dice) {
  const pod = dice.pick(await podsToDisrupt(run));
  if (dice.flip()) run.strike(run.site.processIn(pod, run, "worker"), "SIGSTOP");
  await run.site.remove("pod", [pod.metadata.name], { hasGrace: false });
  const isReplaced = () => run.journal.entries("start").some(({ attempt }) => attempt > run.attempt);
  const isSettled = async () => isReplaced() || !(await run.site.holdsAllocation(run));
  await until(isSettled, "the Job to go on or to end", { seconds: 150, milliseconds: 1000 });
  await (isReplaced() ? run.isRequeued(/preempted/, ["worker"]) : run.ends("failed", /a pod .* was deleted/));
}

async function deleteJob(run) {
  await run.running();
  const [pod] = await run.site.runningPods(run);
  await run.site.remove("job", [jobOf(pod)]);
  await run.ends("failed", /deleted/);
  assertAllSaved(run, run.attempt);
}

/** The longest pause ends at about the time when the pod's replacement starts. */
async function cancelDuringEviction(run, dice) {
  await run.site.evict(dice.pick(await podsToDisrupt(run)));
  await sleep(dice.pick([0, 0, 300, 1500, 10_000 + dice.below(3000)]));
  await cancelForGood(run, dice);
}

export const pods = [
  { name: "kubernetes-evict-first-pod", share: 6, inflict: evicting(([first]) => [first]) },
  { name: "kubernetes-evict-second-pod", share: 6, nodes: 2, inflict: evicting(([, second]) => [second]) },
  { name: "kubernetes-evict-both-pods", share: 5, nodes: 2, inflict: evicting((both) => both) },
  { name: "kubernetes-evict-suspended-worker", share: 4, inflict: evictSuspendedWorker },
  { name: "kubernetes-remove-pod-without-grace", share: 6, inflict: removeWithoutGrace },
  { name: "kubernetes-delete-job", share: 5, inflict: deleteJob },
  { name: "kubernetes-race-cancel-eviction", share: 6, inflict: cancelDuringEviction },
].map((kind) => ({ ...kind, site: "kubernetes" }));
