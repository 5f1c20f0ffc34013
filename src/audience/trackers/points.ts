import { setImmediate as nextTurn } from "node:timers/promises";
import type { RunEvent } from "../../../schemas/events.ts";
import { isRecord } from "../../config/values.ts";
import { EventReader } from "../../runs/events/event-reader.ts";
import type { RunFolder } from "../../runs/store/folder.ts";

/** An attempt, and a line of its event file. Each tracker remembers the last that it was sent. */
export type Position = [attempt: number, line: number];

/** What one event means to a tracker. */
export interface Point {
  position: Position;
  time: number;
  step: number;
  metrics: Record<string, number>;
  /** Training begins here, so whatever an earlier attempt reported after this step is void. */
  starts?: boolean;
}

/** A supervisor must not spend long on one batch. */
const EVENTS_AT_ONCE = 500;

/** Reads the points of all a run's attempts that come after a position, as they are written. */
export class PointReader {
  /** The first line that was no event, and so was left out. */
  damage: string | undefined;
  #attempt: number;
  #reader: EventReader;

  constructor(
    private readonly run: RunFolder,
    [attempt, line]: Position,
  ) {
    this.#attempt = attempt;
    this.#reader = new EventReader(run.eventsFile(attempt), line);
  }

  /** What is new, in batches. A reader that is left before their end cannot be used again. */
  async *read(isGrowing: boolean): AsyncGenerator<Point[]> {
    for (const latest = this.run.latestAttempt(); ; ) {
      let [batch, count] = [[] as Point[], 0];
      for (const event of this.#reader.read({ isGrowing: isGrowing && this.#attempt === latest })) {
        const point = pointOf(event);
        if (point) batch.push({ ...point, position: [this.#attempt, this.#reader.line] });
        if (++count % EVENTS_AT_ONCE > 0) continue;
        if (batch.length > 0) yield batch;
        batch = [];
        await nextTurn();
      }
      if (batch.length > 0) yield batch;
      this.damage ??= this.#reader.damage;
      if (this.#attempt >= latest) return;
      this.#reader = new EventReader(this.run.eventsFile(++this.#attempt));
    }
  }
}

function pointOf(event: RunEvent): Omit<Point, "position"> | undefined {
  const { time } = event;
  switch (event.type) {
    case "train_start":
      return { time, step: event.step, metrics: {}, starts: true };
    case "step": {
      const { step, loss, lr, grad_norm, tokens_per_s } = event;
      return {
        time,
        step,
        metrics: { ...numbersIn(event.metrics), ...numbersIn({ loss, lr, grad_norm, tokens_per_s }) },
      };
    }
    case "validation":
      return {
        time,
        step: event.step,
        metrics: renamed(event.metrics, (name) => (name === "loss" ? "val_loss" : name)),
      };
    case "test":
      // A test's metrics often have the names of the validation's, with which they would share a curve.
      return {
        time,
        step: event.step,
        metrics: renamed(event.metrics, (name) => (/test/i.test(name) ? name : `test/${name}`)),
      };
    case "result":
      return { time, step: 0, metrics: numbersIn({ result: event.value }) };
    default:
      return undefined;
  }
}

function renamed(metrics: Record<string, unknown>, rename: (name: string) => string): Record<string, number> {
  return Object.fromEntries(Object.entries(numbersIn(metrics)).map(([name, value]) => [rename(name), value]));
}

function numbersIn(metrics: Record<string, unknown>, prefix = ""): Record<string, number> {
  const entries = Object.entries(metrics).flatMap(([name, value]) => {
    if (isRecord(value)) return Object.entries(numbersIn(value, `${prefix}${name}/`));
    return ["number", "bigint", "boolean"].includes(typeof value) ? [[prefix + name, Number(value)]] : [];
  });
  return Object.fromEntries(entries);
}
