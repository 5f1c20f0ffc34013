// The short-lived pod through which this machine reads and writes the claim.
import { homedir, hostname } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import type { KubernetesCluster } from "../../schemas/cluster.ts";
import type { Dialog } from "../../src/base/dialog.ts";
import { digest } from "../../src/base/digest.ts";
import { EnvironmentError } from "../../src/base/errors.ts";
import type { Route } from "../remote/ssh/transport.ts";
import type { Kubectl } from "./kubectl.ts";
import { accessJob, type JobManifest } from "./manifests.ts";
import { containerTrouble, endOf, isPending, isRunning, LABELS, podFailure, whyNotRunning } from "./objects.ts";
import { helperPodSpec } from "./pod-spec.ts";

const IDLE_SECONDS = 120;
/** A node may have to be started, and then to pull a large image. */
const PATIENCE_SECONDS = 900;
const LOOK_MILLISECONDS = 250;
const LOOKS_BETWEEN_EVENTS = 8;

/** Each command touches this file to keep the pod alive. A long command shows up as an extra process instead. */
const USED = "/dev/shm/recipe-used";
const LIVE_WHILE_USED = `trap exit TERM; idle=0
while ((idle++ < ${IDLE_SECONDS})); do
  sleep 1; set -- /proc/[0-9]*
  if (($# > 1)) || [[ -e ${USED} ]]; then idle=0; rm -f ${USED}; fi
done`;

/** The claim cannot be reached until a quota has room for one more pod. */
export class NoRoomError extends EnvironmentError {}

/** The route to the claim, through the access pod. With `account`, the pod has that service account's rights. */
export function accessRoute(kubectl: Kubectl, cluster: KubernetesCluster, dialog: Dialog, account?: string): Route {
  const spec = helperPodSpec(cluster, ["bash", "-c", LIVE_WHILE_USED], account);
  const name = `recipe-access-${digest(JSON.stringify([hostname(), homedir(), spec])).slice(0, 12)}`;
  return {
    key: JSON.stringify([kubectl.flags, name]),
    async open() {
      const pod = await runningPod(kubectl, accessJob(name, spec), dialog).finally(() => dialog.progress(undefined));
      return { exec: async (command) => kubectl.exec(pod, `: >${USED}; ${command}`), close: async () => {} };
    },
  };
}

/** Takes the pod that an earlier command left running, or else starts one. */
async function runningPod(kubectl: Kubectl, manifest: JobManifest, dialog: Dialog): Promise<string> {
  const { name } = manifest.metadata;
  const deadline = performance.now() + PATIENCE_SECONDS * 1000;
  const giveUp = async (reason: string): Promise<never> => {
    await kubectl.deleteJobs([name]);
    if (reason.includes("exceeded quota")) {
      throw new NoRoomError(
        `${kubectl.name} has no room for the small pod through which its claim is reached: ${reason}`,
      );
    }
    throw new EnvironmentError(
      `No pod can start on ${kubectl.name}: ${reason}\nCheck the cluster's image, claim and pod settings in recipe.yaml.`,
    );
  };
  let [isOurs, told]: [boolean, string?] = [false];
  for (let looks = 1; ; looks++) {
    const listing = await kubectl.list(`${LABELS.job}=${name}`);
    const job = listing.job(name);
    const pods = listing.pods(name).filter(({ metadata }) => !metadata.deletionTimestamp);
    const running = job && pods.find(isRunning);
    if (running) return running.metadata.name;

    dialog.progress(`Starting a pod on ${kubectl.name}, to reach its claim`);
    if (!job) {
      const { ok, stderr } = await kubectl.attempt(["create"], [manifest]);
      if (!ok && !stderr.includes("AlreadyExists")) {
        throw new EnvironmentError(`could not start a pod that reaches the claim on ${kubectl.name}: ${stderr}`);
      }
      isOurs = true;
    } else if (endOf(job) || (pods.length > 0 && !pods.some(isPending))) {
      const failure = isOurs && podFailure(pods);
      await (failure ? giveUp(failure) : kubectl.deleteJobs([name]));
    } else {
      const why = whyNotRunning(job, pods, looks % LOOKS_BETWEEN_EVENTS === 0 ? await kubectl.warnings() : []);
      const isHopeless =
        pods.some(containerTrouble) || /^a pod is refused|persistentvolumeclaim .* not found/.test(why ?? "");
      if (why && isHopeless) await giveUp(why);
      if (why && why !== told) dialog.notice(`Waiting for a pod on ${kubectl.name}: ${why}`);
      told = why ?? told;
    }
    if (performance.now() > deadline) await giveUp(told ?? `none started within ${PATIENCE_SECONDS / 60} minutes`);
    await sleep(LOOK_MILLISECONDS * Math.min(Math.ceil(looks / 20), 8));
  }
}
