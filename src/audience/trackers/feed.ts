import { existsSync, mkdirSync, rmSync, writeFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { AUDIENCE_DIR, type Tracker } from "../../../schemas/audience.ts";
import { unlessDiskFails } from "../../base/disk-failure.ts";
import { messageOf } from "../../base/errors.ts";
import type { RunFolder } from "../../runs/store/folder.ts";
import type { Site } from "../site.ts";
import { type Standing, TrackerClient } from "./client.ts";
import { behindFile, ownLoggerFile, TRACKER_NAMES } from "./files.ts";

const ROUND_SECONDS = 2;
const FIRST_PAUSE_SECONDS = 5;
const LONGEST_PAUSE_SECONDS = 600;

export interface FeedOptions {
  site(): Site;
  mask(text: string): string;
  warn(message: string): void;
  /** Gives up on whatever has not been sent. */
  signal: AbortSignal;
}

/** The warning that a tracker lacks part of a run. */
export function behindText({ id }: RunFolder, { kind }: Tracker, reason: string): string {
  const because = reason ? ` ${reason.replace(/\.?$/, ".")}` : "";
  return `${TRACKER_NAMES[kind]} has not been sent all of this run.${because} Catch up with: recipe sync ${id}`;
}

/** Keeps one tracker up to date with a live run, and tries again and again if that fails. */
export class Feed {
  /** Never rejects. */
  readonly done: Promise<void>;
  /** Whether this job's program has reported a step. By then it has opened a logger of its own, if it has one. */
  hasStepped = false;
  readonly #ended = new AbortController();
  #standing: Standing | undefined;
  #client: TrackerClient | undefined;

  constructor(
    private readonly run: RunFolder,
    private readonly tracker: Tracker,
    private readonly options: FeedOptions,
  ) {
    options.signal.addEventListener("abort", () => this.#client?.kill());
    this.#noteBehind("");
    this.done = this.#feed();
  }

  /** The workers are gone. Without `standing` another job has taken the run over, and the tracker is left to that. */
  end(standing: Standing | undefined): void {
    this.#standing = standing;
    this.#ended.abort();
    if (!standing) this.#client?.kill();
  }

  get #hasEnded(): boolean {
    return this.#ended.signal.aborted;
  }

  /** W&B allows a run one writer at a time, and the program's own logger comes first. */
  get #mustWait(): boolean {
    if (this.tracker.kind !== "wandb" || this.#hasEnded) return false;
    return !this.hasStepped || existsSync(this.run.path(ownLoggerFile(this.tracker)));
  }

  async #feed(): Promise<void> {
    const { mask, warn, signal } = this.options;
    for (let pause = FIRST_PAUSE_SECONDS; ; pause = Math.min(2 * pause, LONGEST_PAUSE_SECONDS)) {
      while (this.#mustWait) await this.#rest(ROUND_SECONDS);
      if (this.#hasEnded && !this.#standing) return;
      const isLastTry = this.#hasEnded;
      try {
        if (await this.#sendAll()) return;
      } catch (error) {
        this.#client?.kill();
        if (this.#hasEnded && !this.#standing) return;
        const reason = signal.aborted ? "It had not answered in time" : mask(messageOf(error));
        this.#noteBehind(reason);
        if (isLastTry || signal.aborted) return warn(behindText(this.run, this.tracker, reason));
        await this.#rest(pause);
      }
    }
  }

  /** False if it has made way for the program's own logger. */
  async #sendAll(): Promise<boolean> {
    const client = new TrackerClient(this.tracker, this.options.site());
    this.#client = client;
    await client.open(this.run, !this.#hasEnded);
    this.#noteBehind("");
    while (!this.#hasEnded && !this.#mustWait) {
      await client.catchUp(true);
      await this.#rest(ROUND_SECONDS);
    }
    const standing = this.#standing;
    if (standing) await client.catchUp(false);
    await client.leave(standing ?? { state: "running", message: "" });
    client.close();
    if (standing) unlessDiskFails(() => rmSync(this.run.path(behindFile(this.tracker))));
    return standing !== undefined;
  }

  /** The timer alone must not keep a supervisor alive, or it would not notice a callback that never returns. */
  async #rest(seconds: number): Promise<void> {
    await sleep(seconds * 1000, undefined, { signal: this.#ended.signal, ref: false }).catch(() => {});
  }

  #noteBehind(reason: string): void {
    unlessDiskFails(() => mkdirSync(this.run.path(AUDIENCE_DIR)));
    unlessDiskFails(() => writeFileSync(this.run.path(behindFile(this.tracker)), reason));
  }
}
