// What the processes share that have no terminal, and print into a log.
import { writeSync } from "node:fs";
import type { Dialog } from "../base/dialog.ts";
import { unlessDiskFails } from "../base/disk-failure.ts";

export const notice = (message: string): void => void unlessDiskFails(() => writeSync(2, `${message}\n`));
export const dialog: Dialog = { notice, progress() {} };

/** What a callback throws from a timer of its own, or a log on a full disk, must not end the supervision. */
export function outliveStrayErrors(): void {
  process.on("uncaughtException", (error) => notice(`warning: an error outside any run's checks: ${error?.stack}`));
}
