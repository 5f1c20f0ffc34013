import { rmSync } from "node:fs";
import { join } from "node:path";
import { setImmediate as nextTurn } from "node:timers/promises";
import type { EventOf } from "../../../../schemas/events.ts";
import { scratchFolder } from "../../../base/scratch.ts";
import { History } from "../../../runs/events/history.ts";
import type { RunFolder } from "../../../runs/store/folder.ts";
import { metricReader } from "../../parts/metrics.ts";
import { Refreshed } from "./refreshed.ts";
import { BlockFile, Series } from "./series.ts";

/** A long history is read in parts of this many events, between which pages are served. */
const EVENTS_AT_ONCE = 2000;
const MOST_METRICS = 500;
const MOST_CHECKPOINTS = 20;

let folder: string | undefined;
let files = 0;

/** What the view keeps of a run's events. Each event is read once, however often the run is shown. */
export class RunEvents {
  /** By the title of their chart. */
  series = new Map<string, Series>();
  /** The latest that were reported. */
  checkpoints: Pick<EventOf<"checkpoint">, "name" | "step" | "files">[] = [];
  errors: { attempt: number; event: EventOf<"error"> }[] = [];
  /** Whether a long history is still being read, so that only its start is here. */
  isBehind = false;
  readonly #reading = new Refreshed<void>();
  #history: History | undefined;
  #file!: BlockFile;
  #readMetrics!: ReturnType<typeof metricReader>;
  #isDiscarded = false;

  constructor(private readonly run: RunFolder) {}

  /** Why some events are missing. */
  get problem(): string | undefined {
    return this.#reading.problem ?? this.#history?.readers.find(({ damage }) => damage)?.damage;
  }

  async catchUp(): Promise<this> {
    await this.#reading.refresh(0, () => this.#read());
    return this;
  }

  discard(): void {
    this.#isDiscarded = true;
    this.#removeFile();
  }

  async #read(): Promise<void> {
    // A history that failed in the middle of a file cannot go on.
    if (!this.#history || this.#reading.problem) {
      this.#history = new History(this.run);
      this.#begin();
    }
    let count = 0;
    try {
      for (const entry of this.#history.read({ isGrowing: true })) {
        if (++count % EVENTS_AT_ONCE === 0) {
          this.isBehind = true;
          await nextTurn();
          if (this.#isDiscarded) return;
        }
        if (entry === "rewind") {
          this.#begin();
          continue;
        }
        const { event, attempt } = entry;
        this.#readMetrics(event);
        if (event.type === "error") this.errors.push({ attempt, event });
        if (event.type === "checkpoint") this.checkpoints = [...this.checkpoints.slice(1 - MOST_CHECKPOINTS), event];
      }
    } finally {
      this.isBehind = false;
    }
  }

  #begin(): void {
    this.#removeFile();
    folder ??= scratchFolder().dir;
    this.#file = new BlockFile(join(folder, String(files++)));
    [this.series, this.checkpoints, this.errors] = [new Map(), [], []];
    this.#readMetrics = metricReader((title, step, value) => {
      if (!this.series.has(title) && this.series.size < MOST_METRICS) this.series.set(title, new Series(this.#file));
      this.series.get(title)?.add(step, value);
    });
  }

  #removeFile(): void {
    if (this.#file) rmSync(this.#file.path, { force: true });
  }
}
