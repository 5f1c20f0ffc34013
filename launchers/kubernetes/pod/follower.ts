// What every pod except the first does: it starts and signals its workers when the first pod tells it to.
import { once } from "node:events";
import { connect } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { WAIT_SECONDS } from "../../../src/supervisor/turn.ts";
import { Link } from "../../process/link.ts";
import type { Workers } from "../../process/workers.ts";
import type { PodLink } from "./messages.ts";
import { codeIfOver, gangToken, giveUpWaiting, type OwnPod, startWorkers } from "./pod.ts";
import { LEADER_PORT, REPLACE } from "./settings.ts";

const CONNECT_MILLISECONDS = 3000;
const RETRY_MILLISECONDS = 250;

/** Gives the code for the pod to exit with. When the first pod is replaced, this one stays for its successor. */
export async function followLeader(pod: OwnPod): Promise<number> {
  const patience = pod.settings.placement_seconds * 1000;
  for (let since = performance.now(); ; await sleep(RETRY_MILLISECONDS)) {
    const code = pod.eviction.aborted ? REPLACE : codeIfOver(pod);
    if (code !== undefined) return code;
    if (performance.now() - since > patience) return giveUpWaiting(pod, "the first pod did not start or answer");
    const link = await reachLeader(pod);
    const { ending, wasWelcome } = link ? await obey(pod, link) : { ending: undefined, wasWelcome: false };
    if (ending !== undefined) return ending;
    if (wasWelcome) since = performance.now();
  }
}

/** The name may not resolve yet, or may still be that of a pod that has gone. */
async function reachLeader({ job, settings }: OwnPod): Promise<PodLink | undefined> {
  const socket = connect(LEADER_PORT, `${job}-0.${settings.service}`).on("error", () => {});
  try {
    await once(socket, "connect", { signal: AbortSignal.timeout(CONNECT_MILLISECONDS) });
    return new Link(socket);
  } catch {
    socket.destroy();
    return undefined;
  }
}

async function obey(pod: OwnPod, link: PodLink): Promise<{ ending: number | undefined; wasWelcome: boolean }> {
  let [workers, ending, wasWelcome]: [Workers | undefined, number | undefined, boolean] = [undefined, undefined, false];
  // An evicted pod stays until its workers have saved, which all ranks must be asked to do.
  const leaveIfEvicted = (): void => void (pod.eviction.aborted && !workers && link.close());
  const onEviction = (): void => {
    link.send({ type: "evicted" });
    leaveIfEvicted();
  };
  link.send({ type: "hello", index: pod.index, token: gangToken(pod), failure: pod.failure });
  pod.eviction.addEventListener("abort", onEviction);
  if (pod.eviction.aborted) onEviction();

  for (let order = await link.receive(); order && ending === undefined; ) {
    wasWelcome = true;
    if (order.type === "signal") workers?.signal(order.signal);
    if (order.type === "start") {
      workers = startWorkers(pod, order.start, (exit) => link.send({ type: "exited", exit }));
      void Promise.resolve(workers?.gone).then(() => {
        workers = undefined;
        link.send({ type: "gone" });
        leaveIfEvicted();
      });
    }
    if (order.type === "end") ending = order.code;
    else order = await link.receive();
  }
  pod.eviction.removeEventListener("abort", onEviction);
  link.close();
  // Workers without a supervisor must not write beside the next attempt's.
  workers?.signal("kill");
  const patience = setTimeout(() => workers?.signal("abandon"), WAIT_SECONDS.killedWorkers * 1000);
  await workers?.gone;
  clearTimeout(patience);
  return { ending, wasWelcome };
}
