import { setTimeout as sleep } from "node:timers/promises";
import { openRunLauncher } from "../../launchers/registry.ts";
import type { Status } from "../../schemas/run.ts";
import { History } from "../runs/events/history.ts";
import { fetchStatuses, follow, isLive, type Watcher } from "../runs/judging/follow.ts";
import type { RunFolder } from "../runs/store/folder.ts";
import { guardUnsupervised } from "./guard.ts";
import type { RunSession, Session } from "./session.ts";
import type { AttemptEvent } from "./types.ts";

/** Waits until the runs have ended, or until `signal` aborts. */
export async function waitForRuns(session: RunSession, watcher: Watcher = {}, signal?: AbortSignal): Promise<Status[]> {
  const { runs, launcher, access } = session;
  try {
    return await follow(runs, launcher, { ...access, ...guardUnsupervised(launcher, watcher), signal });
  } catch (error) {
    // These jobs end with this process, so they get the chance to save first.
    if (launcher.supervising) await launcher.stop(runs, { reason: "interrupted", message: "", force: false });
    throw error;
  }
}

/** A run's events from its start to its end. Nothing is read ahead of the caller, so a slow one costs no memory. */
export async function* streamEvents(
  session: Session,
  run: RunFolder,
  signal?: AbortSignal,
): AsyncGenerator<AttemptEvent> {
  const launcher = await openRunLauncher(run, session);
  try {
    const history = new History(run);
    while (!signal?.aborted) {
      const [job] = await launcher.poll([run]);
      // An attempt that has ended may be followed by another, which only the status can tell.
      const mayBeOver = job?.phase === "ended" || job?.phase === "unknown";
      const isOver =
        mayBeOver && !(await fetchStatuses([run], launcher, session.access)).some(({ state }) => isLive(state));
      for (const entry of history.read()) {
        if (signal?.aborted) return;
        if (entry !== "rewind" && entry.fresh) yield { attempt: entry.attempt, event: entry.event };
      }
      if (isOver) return;
      await sleep(launcher.pollMilliseconds, undefined, { signal }).catch(() => undefined);
    }
  } finally {
    await launcher.close();
  }
}
