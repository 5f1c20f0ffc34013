import { setTimeout as sleep } from "node:timers/promises";
import { type ExitRecord, markers, type Owner } from "../../../schemas/run.ts";
import { isAlive, isOfEarlierBoot, processState } from "../../../src/base/process-identity.ts";
import type { JobState } from "../../../src/runs/launcher.ts";
import type { RunFolder } from "../../../src/runs/store/folder.ts";
import { isBeating } from "../../../src/runs/store/heartbeat.ts";
import { placeInQueue } from "../queue/view.ts";

/** How long a run that is being ended for the loss of its launcher is waited for, so as not to call it running. */
const SETTLING_MILLISECONDS = 5000;

/**
 * The state of a run on this machine. It is called dead only on proof, and without proof it lives while its heartbeat moves.
 * `queueDir` is the GPU queue that it joined, if that may not be this process's.
 */
export async function jobState(run: RunFolder, queueDir?: string): Promise<JobState> {
  for (const deadline = performance.now() + SETTLING_MILLISECONDS; ; await sleep(50)) {
    const attempt = run.latestAttempt();
    const owner = run.owner(attempt);
    // In this order: a supervisor that is seen dead has written all that it ever will.
    const supervisor = owner && processState(owner);
    const exit = run.exit(attempt);
    if (exit && !exit.next) return { phase: "ended" };
    if (!exit && run.hasMarker(attempt, "unrecorded")) {
      return ended("lost", "it ended, but how could not be recorded, since its disk was full or read-only");
    }
    const isBegun = run.hasMarker(attempt, "begun");
    if (!exit && !isBegun && run.stopRequest(attempt)) return ended("cancelled", "cancelled before it started");

    const isOrphan = supervisor === "running" && owner?.foreground && isAlive(owner.foreground) === false;
    const isReaping = supervisor === "gone" && owner?.reaper && isAlive(owner.reaper);
    if ((isOrphan || isReaping) && performance.now() < deadline) continue;

    const state = await withoutExit({ run, attempt, owner, supervisor, isBegun, queueDir });
    // The supervisor may have gone on to another attempt, or finished, while we looked.
    if (state.phase === "running" || state.phase === "pending") return state;
    if (run.latestAttempt() === attempt && (exit || !run.exit(attempt))) return state;
  }
}

interface Sighting {
  run: RunFolder;
  attempt: number;
  owner: Owner | undefined;
  supervisor: ReturnType<typeof processState>;
  isBegun: boolean;
  queueDir: string | undefined;
}

async function withoutExit({ run, attempt, owner, supervisor, isBegun, queueDir }: Sighting): Promise<JobState> {
  const live: JobState = {
    phase: isBegun ? "running" : "pending",
    detail: (isBegun ? undefined : owner?.waiting) ?? placeInQueue(run.id, owner, isBegun, queueDir),
  };
  const heartbeat = run.attemptPath(attempt, markers.heartbeat);
  const request = run.stopRequest(attempt);
  const hasWorkers = owner?.workers?.some(isAlive);
  const wasKilled = request?.force && request.reason === "cancelled" && owner?.workers && !hasWorkers;

  if (supervisor === "running") return wasKilled && !(await isBeating(heartbeat)) ? killed() : live;
  if (supervisor === "suspended") {
    const detail = `its supervisor is suspended. Wake it with \`kill -CONT ${owner?.pid}\`, or use \`recipe cancel --force\``;
    return wasKilled ? killed() : { ...live, detail };
  }
  if (supervisor === "gone" && hasWorkers) {
    return { ...live, detail: "its supervisor was killed, and the workers go on unwatched. `recipe cancel` ends them" };
  }
  if (supervisor === "gone" || (!owner && !run.hasMarker(attempt, "heartbeat") && !run.record.rebuilt)) {
    if (request?.reason === "cancelled") return killed();
    const damage = run.damage.get(run.attemptPath(attempt, "exit.json"));
    if (damage) return ended("lost", `how it ended is not known, because ${damage}`);
    return ended("lost", `the launcher was killed before the workers ${isBegun ? "ended" : "started"}`);
  }

  if (await isBeating(heartbeat)) return live;
  if (owner && isOfEarlierBoot(owner)) return ended("lost", "the machine was restarted before the run had ended");
  const where = owner ? `on ${owner.host}, where it cannot be seen from here` : "by a process that is not on record";
  return { phase: "unknown", detail: `it was started ${where}, and it gives no sign of life` };
}

function ended(cause: ExitRecord["cause"], message?: string): JobState {
  return { phase: "ended", exit: { code: 1, time: Date.now() / 1000, cause, message } };
}

const killed = (): JobState => ended("cancelled");
