import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { messageOf } from "../../base/errors.ts";
import { prefixLines } from "../../base/lines.ts";
import type { Launcher } from "../../runs/launcher.ts";
import type { RunFolder } from "../../runs/store/folder.ts";
import { LogFollower } from "../../runs/store/log-follower.ts";
import { printable } from "./printable.ts";
import { dialog, errorStyle, relay, unblockStderr } from "./terminal.ts";

/** How long a status waits for the output that came before it. */
const PATIENCE_MILLISECONDS = 200;
/** How long the rest of the output may take once the user has pressed Ctrl-C. */
const LAST_OUTPUT_MILLISECONDS = 1000;

/** Shows a run's logs in the background, so that neither a chatty worker nor a slow reader holds up the status. */
export class LogRelay {
  readonly #follower: LogFollower;
  readonly #closed = new AbortController();
  #wanted: { attempt: number; ended: boolean } | undefined;
  #isCopying = false;
  #copied: Promise<void> = Promise.resolve();

  constructor(
    private readonly run: RunFolder,
    launcher: Launcher,
    firstAttempt: number,
  ) {
    unblockStderr();
    this.#follower = new LogFollower(run, launcher, firstAttempt, {
      write: (rank, lines) => relay("stderr", prefixLines(printable(`${errorStyle.dim(`[rank ${rank}]`)} `), lines)),
      signal: this.#closed.signal,
    });
  }

  /** Asks for the logs up to this attempt, and waits a moment for them. */
  async advance(attempt: number, ended: boolean): Promise<void> {
    this.#wanted = { attempt, ended };
    if (this.#isCopying) return;
    this.#copied = this.#copy();
    await Promise.race([this.#copied, sleep(PATIENCE_MILLISECONDS, undefined, { ref: false })]);
  }

  /** Waits for the rest of the logs, but only briefly once `interrupted` has aborted. */
  async finish(interrupted: AbortSignal): Promise<void> {
    const impatient = interrupted.aborted ? Promise.resolve() : once(interrupted, "abort");
    await Promise.race([
      this.#copied,
      impatient.then(() => sleep(LAST_OUTPUT_MILLISECONDS, undefined, { ref: false })),
    ]);
    if (this.#isCopying) dialog.notice(`Not all the output was shown. See it with: recipe logs ${this.run.id}`);
  }

  close(): void {
    this.#closed.abort();
  }

  async #copy(): Promise<void> {
    this.#isCopying = true;
    try {
      while (this.#wanted && !this.#closed.signal.aborted) {
        const { attempt, ended } = this.#wanted;
        this.#wanted = undefined;
        await this.#follower.catchUp(attempt, ended);
      }
    } catch (error) {
      // The run does not depend on its logs being shown.
      if (!this.#closed.signal.aborted) dialog.notice(`warning: the logs can no longer be shown: ${messageOf(error)}`);
      this.close();
    } finally {
      this.#isCopying = false;
    }
  }
}
