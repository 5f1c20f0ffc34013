import { setTimeout as sleep } from "node:timers/promises";
import type { Dialog } from "./dialog.ts";
import { codeOf } from "./errors.ts";

const RETRY_MILLISECONDS = 200;

/** Waits for the lock at `path`, and gives the function that releases it. `holder` says in messages who else may have it. */
export async function holdLock(
  path: string,
  stale: number,
  holder: string,
  dialog: Dialog,
): Promise<() => Promise<void>> {
  const { lock } = await import("proper-lockfile");
  // By default the library throws from a timer when it loses the lock, as it may after the machine has slept.
  const onCompromised = (): void => dialog.notice(`warning: another ${holder} may be running at the same time.`);
  for (let tries = 0; ; tries++) {
    try {
      const release = await lock(path, { realpath: false, lockfilePath: path, stale, onCompromised });
      return () => release().catch(() => undefined);
    } catch (error) {
      if (codeOf(error) !== "ELOCKED") throw error;
    }
    if (tries === 0) dialog.notice(`Waiting for another ${holder} to end.`);
    await sleep(RETRY_MILLISECONDS);
  }
}
