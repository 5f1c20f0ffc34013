import type { EventOf, RunEvent } from "../../../schemas/events.ts";
import type { Status } from "../../../schemas/run.ts";
import { formatDuration } from "../../base/units.ts";
import { formatMetric, formatStep } from "../../runs/status-wording.ts";
import { dialog, live } from "./terminal.ts";

/** Without a terminal, the first steps each get a line, and later ones a line this often. */
const PLAIN_STEPS = 20;
const PLAIN_SECONDS = 5;
/** The time left is judged by this many recent steps. */
const WINDOW = 20;

/** Shows one run's events as they come: a live line on a terminal, and plain lines elsewhere. */
export class RunProgress {
  #maxSteps: number | null = null;
  #recent: EventOf<"step">[] = [];
  #printed = { count: 0, time: 0 };
  #waiting: string | undefined;

  onEvent(event: RunEvent): void {
    const metrics = (values: object): string =>
      Object.entries(values)
        .map(([name, value]) => `  ${name} ${formatMetric(value)}`)
        .join("");
    switch (event.type) {
      case "train_start": {
        [this.#maxSteps, this.#recent] = [event.max_steps ?? null, []];
        const size = event.parameters === undefined ? "" : ` ${event.parameters.toLocaleString("en-US")} parameters`;
        const origin = event.resumed_from ? `, from step ${event.step} (${event.resumed_from})` : "";
        dialog.notice(`training${size}${event.device ? ` on ${event.device}` : ""}${origin}`);
        break;
      }
      case "step":
        this.#onStep(event);
        break;
      case "validation":
      case "test":
        dialog.notice(`${event.type} at step ${event.step}${metrics(event.metrics)}`);
        break;
      case "checkpoint":
        dialog.notice(`checkpoint ${event.name}`);
        break;
      case "notice":
        dialog.notice(event.message);
    }
  }

  onStatus({ state, message }: Status): void {
    const waiting = state === "pending" && message ? `pending: ${message}` : undefined;
    if (waiting && waiting !== this.#waiting) dialog.notice(waiting);
    this.#waiting = waiting;
    if (state !== "running") dialog.progress(undefined);
    else dialog.progress(this.#recent.length > 0 ? this.#line() : "starting");
  }

  #onStep(event: EventOf<"step">): void {
    this.#recent.push(event);
    if (this.#recent.length > WINDOW) this.#recent.shift();
    const due = this.#printed.count < PLAIN_STEPS || event.time - this.#printed.time >= PLAIN_SECONDS;
    if (live || !(due || event.step === this.#maxSteps)) return;
    this.#printed = { count: this.#printed.count + 1, time: event.time };
    dialog.notice(this.#line());
  }

  #line(): string {
    const [first, last] = [this.#recent[0], this.#recent.at(-1)] as [EventOf<"step">, EventOf<"step">];
    const secondsLeft =
      ((last.time - first.time) / (last.step - first.step)) * ((this.#maxSteps ?? Number.NaN) - last.step);
    return [
      `step ${formatStep({ step: last.step, max_steps: this.#maxSteps })}`,
      last.loss != null && `loss ${formatMetric(last.loss)}`,
      last.tokens_per_s != null && `${Math.round(last.tokens_per_s).toLocaleString("en-US")} tokens/s`,
      Number.isFinite(secondsLeft) && `${formatDuration(secondsLeft)} left`,
    ]
      .filter(Boolean)
      .join("  ");
  }
}
