// What a run's first pod does: it waits for the others, and supervises the run.
import { setTimeout as sleep } from "node:timers/promises";
import { siteOf } from "../../../src/audience/site.ts";
import type { CallbackAccess } from "../../../src/runs/judging/callback-code.ts";
import { Heartbeat } from "../../../src/runs/store/heartbeat.ts";
import { policyFrom } from "../../../src/supervisor/policy.ts";
import { Supervisor } from "../../../src/supervisor/supervisor.ts";
import { ownAttempts } from "../../remote/job/own-attempts.ts";
import { Gang } from "./gang.ts";
import { PodJobControl } from "./job-control.ts";
import { codeIfOver, gangToken, giveUpWaiting, type OwnPod } from "./pod.ts";
import { REPLACE } from "./settings.ts";

const LOOK_MILLISECONDS = 100;
/** Kubernetes has no time limit to warn of, so no exit code stands for that. */
const NO_WARNING = -1;

/** Gives the code for the pod to exit with. */
export async function lead(pod: OwnPod, access: CallbackAccess): Promise<number> {
  const gang = new Gang(pod.run.plan().launcher.nodes, gangToken(pod));
  await gang.listen();
  const published: Promise<void>[] = [];
  for (;;) {
    const next = (await awaitGang(pod, gang)) ?? (await supervise(pod, gang, access, published));
    if (next === "stay" && !pod.eviction.aborted) continue;
    // After an eviction, the other pods wait for this one's replacement.
    if (next !== "stay") await gang.dismiss(next);
    await Promise.all(published);
    return next === "stay" ? REPLACE : next;
  }
}

/** Returns undefined once all pods have connected. If some never do, it returns how the connected ones should end. */
async function awaitGang(pod: OwnPod, gang: Gang): Promise<"stay" | number | undefined> {
  const deadline = performance.now() + pod.settings.placement_seconds * 1000;
  const over = codeIfOver(pod);
  if (over !== undefined) return over;
  for (; !pod.eviction.aborted; await sleep(LOOK_MILLISECONDS)) {
    if (gang.isWhole) return undefined;
    if (performance.now() > deadline) {
      return giveUpWaiting(
        pod,
        `only ${gang.members.length + 1} of ${gang.size} pods started and connected to each other`,
      );
    }
  }
  return "stay";
}

/** Supervises the run until it ends or a pod is taken away. The supervisor treats that span as one allocation. */
async function supervise(
  pod: OwnPod,
  gang: Gang,
  access: CallbackAccess,
  published: Promise<void>[],
): Promise<"stay" | number> {
  const { submission, grace_seconds: grace, max_requeues } = pod.settings;
  const attempts = ownAttempts(pod.run, submission);
  if (!attempts) return 1;
  const policy = {
    ...policyFrom({ ...attempts.launch.plan.launcher, grace, max_requeues }),
    scheduler: { warningExitCode: NO_WARNING },
  };
  const [control, heartbeat] = [new PodJobControl(pod, gang), new Heartbeat()];
  const supervisor = new Supervisor({
    ...attempts,
    ...{ policy, control, access, heartbeat, storesStatus: false },
    site: () => siteOf(pod.run, pod.settings.python),
    warn: (message) => pod.notice(`warning: ${message}`),
  });
  published.push(supervisor.published);
  let deadline: NodeJS.Timeout | undefined;
  const onEviction = (): void => {
    // Kubernetes' own deadline would kill this process too, before it has recorded why the attempt ended.
    deadline ??= setTimeout(() => control.signal("kill"), grace * 1000).unref();
    control.scheduler.noteEviction();
    supervisor.observe({ type: "signal", signal: "term" });
  };
  gang.listener = (member, report) => void (control.hear(member, report) && onEviction());
  pod.eviction.addEventListener("abort", onEviction);
  if (pod.eviction.aborted) onEviction();
  try {
    return control.scheduler.afterwards(await supervisor.done);
  } finally {
    pod.eviction.removeEventListener("abort", onEviction);
    clearTimeout(deadline);
    gang.listener = () => {};
    control.close();
    heartbeat.stop();
  }
}
