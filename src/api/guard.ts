import type { Watcher } from "../runs/judging/follow.ts";
import type { Launcher } from "../runs/launcher.ts";

/** The watcher for a caller that waits for runs. This is the only way in which a reader of a run may stop its job. */
export function guardUnsupervised(_launcher: Launcher, watcher: Watcher): Watcher {
  return watcher;
}
