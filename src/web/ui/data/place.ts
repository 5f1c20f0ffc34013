import { setTimeout as sleep } from "node:timers/promises";
import pLimit from "p-limit";
import { openRunLauncher } from "../../../../launchers/registry.ts";
import type { Session } from "../../../api/session.ts";
import { EnvironmentError, messageOf } from "../../../base/errors.ts";
import type { Host } from "../../../base/host.ts";
import type { Launcher } from "../../../runs/launcher.ts";
import type { RunFolder } from "../../../runs/store/folder.ts";

const FIRST_RETRY_MILLISECONDS = 15_000;
const LONGEST_RETRY_MILLISECONDS = 30 * 60_000;

/**
 * This machine or a cluster. All questions to a cluster wait in one line, with the launcher's own pause between them, so
 * that it is asked no more often than one `status --follow` asks it.
 */
export class Place {
  readonly name: string;
  /** Why the cluster is not being asked just now. */
  problem: string | undefined;
  #launcher: Promise<Launcher> | undefined;
  readonly #inTurn = pLimit(1);
  #nextTurn = 0;
  #hasAnswered = false;
  #failures = 0;
  #retryAt = 0;

  constructor(
    readonly session: Session,
    private readonly sample: RunFolder,
  ) {
    this.name = sample.record.launcher.place;
  }

  /** Opening a launcher connects to nothing. */
  launcher(): Promise<Launcher> {
    this.#launcher ??= openRunLauncher(this.sample, this.session);
    return this.#launcher;
  }

  async ask<T>(question: (launcher: Launcher) => Promise<T>): Promise<T> {
    const launcher = await this.launcher();
    return launcher.needsConnection ? this.#inTurn(() => this.#askCluster(question)) : question(launcher);
  }

  /** Where a run's logs and checkpoints are. Each look at its files takes a turn of its own. */
  async home(run: RunFolder): Promise<{ host: Host; dir: string }> {
    const { host, dir } = await (await this.launcher()).home(run);
    const inTurn = <T>(look: (open: Host) => Promise<T>): Promise<T> =>
      this.ask(async (launcher) => look((await launcher.home(run)).host));
    const looks: Partial<Host> = {
      list: (folder) => inTurn((open) => open.list(folder)),
      measure: (paths) => inTurn((open) => open.measure(paths)),
      read: (requests) => inTurn((open) => open.read(requests)),
    };
    return { dir, host: { ...host, ...looks } };
  }

  retry(): void {
    [this.#retryAt, this.problem] = [0, undefined];
  }

  async #askCluster<T>(question: (launcher: Launcher) => Promise<T>): Promise<T> {
    if (performance.now() < this.#retryAt) throw new EnvironmentError(this.problem ?? "");
    await sleep(Math.max(0, this.#nextTurn - performance.now()));
    const launcher = await this.launcher();
    try {
      const answer = await question(launcher);
      [this.problem, this.#hasAnswered, this.#failures] = [undefined, true, 0];
      return answer;
    } catch (error) {
      this.problem = messageOf(error);
      // Sites lock out users whose logins keep failing, so one that has never worked waits for the user.
      const pause = Math.min(FIRST_RETRY_MILLISECONDS * 4 ** this.#failures++, LONGEST_RETRY_MILLISECONDS);
      this.#retryAt = this.#hasAnswered ? performance.now() + pause : Infinity;
      // A launcher remembers a login that was refused.
      this.#launcher = undefined;
      await launcher.close();
      throw error;
    } finally {
      this.#nextTurn = performance.now() + launcher.pollMilliseconds;
    }
  }
}
