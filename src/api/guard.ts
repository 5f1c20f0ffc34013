import type { StopRequest } from "../../schemas/run.ts";
import type { Watcher } from "../runs/judging/follow.ts";
import type { Launcher } from "../runs/launcher.ts";
import type { RunFolder } from "../runs/store/folder.ts";
import { policyFrom } from "../supervisor/policy.ts";
import { findStall, freshWatchdog, noteEvent, type Watchdog } from "../supervisor/watchdog.ts";

/**
 * The watcher for a caller that waits for runs. It ends a job that has no supervisor when a callback fails or the job
 * stalls. This is the only way in which a reader of a run may stop its job.
 */
export function guardUnsupervised(launcher: Launcher, watcher: Watcher): Watcher {
  const watched = new Map<RunFolder, { attempt: number; watchdog: Watchdog; heardAt: number }>();
  const watch = (run: RunFolder, attempt: number) => {
    const before = watched.get(run);
    if (before?.attempt === attempt) return before;
    const watchdog: Watchdog = { ...(before?.watchdog ?? freshWatchdog), stage: "silent" };
    const entry = { attempt, watchdog, heardAt: performance.now() };
    watched.set(run, entry);
    return entry;
  };
  return {
    ...watcher,
    onEvent(run, event, attempt) {
      const entry = watch(run, attempt);
      entry.watchdog = noteEvent(entry.watchdog, event, "this");
      entry.heardAt = performance.now();
      watcher.onEvent?.(run, event, attempt);
    },
    async onUnguarded(run, { attempt }, failedCallback) {
      const { watchdog, heardAt } = watch(run, attempt);
      const silentSeconds = (performance.now() - heardAt) / 1000;
      const request: StopRequest | undefined = failedCallback
        ? { reason: "callback", message: failedCallback, force: true }
        : findStall({ ...watchdog, silentSeconds }, policyFrom(run.plan(attempt).launcher), 0);
      if (request && !run.stopRequest(attempt)) await launcher.stop([run], request);
    },
  };
}
