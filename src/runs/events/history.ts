import type { RunEvent } from "../../../schemas/events.ts";
import type { RunFolder } from "../store/folder.ts";
import { EventReader } from "./event-reader.ts";

export interface Entry {
  attempt: number;
  event: RunEvent;
  /** False for an event that was handed out before the last rewind. */
  fresh: boolean;
  /** Whether a damaged line came before it in its attempt. */
  afterDamage: boolean;
}

/** Every event of a run that still counts, in order. */
export function* eventsOf(run: RunFolder): Generator<RunEvent> {
  const history = new History(run);
  for (const entry of history.read()) {
    if (entry !== "rewind" && entry.fresh) yield entry.event;
  }
}

/** A run's events across its attempts, less those of the steps that a later attempt did again. */
export class History {
  /** The attempt being read: after `read`, the latest. */
  attempt = 0;
  /** One for each attempt so far. */
  readers: EventReader[] = [];
  readonly #starts = new Map<number, number>();
  #superseded = false;
  #furthest = { attempt: 0, line: 0 };

  constructor(private readonly run: RunFolder) {
    // Knowing where each attempt began spares a rewind for every one of them.
    const latest = run.latestAttempt();
    for (let attempt = latest; attempt > 0; attempt--) {
      const reader = new EventReader(run.eventsFile(attempt));
      for (const event of reader.read()) {
        if (this.#learnStart(attempt, event)) break;
      }
      if (this.#starts.has(attempt) || (attempt === latest && !reader.damage)) continue;
      const step = this.#wentBackTo(attempt);
      if (step !== undefined) this.#starts.set(attempt, step);
    }
  }

  /** Whether the latest attempt has said where it begins, and so what of the earlier ones still counts. */
  get started(): boolean {
    return this.#starts.has(this.attempt);
  }

  /** What is new. After a `rewind`, all that came before is void, and the history is told again from its start. */
  *read({ isGrowing = false } = {}): Generator<Entry | "rewind"> {
    const latest = this.run.latestAttempt();
    for (;;) {
      if (yield* this.#readAttempt(isGrowing && this.attempt === latest)) {
        [this.attempt, this.readers] = [0, []];
        yield "rewind";
      } else if (this.attempt < latest) {
        this.attempt++;
      } else {
        return;
      }
      this.#superseded = false;
    }
  }

  /** Returns true if it found that a later attempt has begun. */
  *#readAttempt(isGrowing: boolean): Generator<Entry, boolean> {
    const { attempt } = this;
    const reader = this.readers[attempt] ?? new EventReader(this.run.eventsFile(attempt));
    this.readers[attempt] = reader;
    const redoneAfter = Math.min(...[...this.#starts].filter(([later]) => later > attempt).map(([, step]) => step));
    if (redoneAfter <= (this.#starts.get(attempt) ?? 0)) return false;

    for (const event of reader.read({ isGrowing })) {
      if (this.#learnStart(attempt, event) && attempt > 0) return true;
      const step = typeof event.step === "number" ? event.step : undefined;
      // An event without a step belongs to the step before it.
      if (step !== undefined) this.#superseded = step > redoneAfter;
      if (this.#superseded) continue;
      const fresh = (attempt - this.#furthest.attempt || reader.line - this.#furthest.line) > 0;
      if (fresh) this.#furthest = { attempt, line: reader.line };
      yield { attempt, event, fresh, afterDamage: reader.damage !== undefined };
    }
    return false;
  }

  #learnStart(attempt: number, event: RunEvent): boolean {
    if (this.#starts.has(attempt) || (event.type !== "train_start" && event.type !== "step")) return false;
    this.#starts.set(attempt, event.type === "step" ? (this.#wentBackTo(attempt) ?? event.step - 1) : event.step);
    return true;
  }

  /** Stands in for a `train_start` that was destroyed, which must not bring back a failure that the resume went back before. */
  #wentBackTo(attempt: number): number | undefined {
    return this.run.resumeRecord(attempt)?.rewinds.find((rewind) => rewind.attempt === attempt)?.step;
  }
}
