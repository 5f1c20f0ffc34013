import type { EventOf, RunEvent } from "../../../schemas/events.ts";

const LOSS = "Loss";
const STEP_RATE = "Throughput (steps/s)";
const TOKEN_RATE = "Throughput (tokens/s)";
/** The titles of the charts that come first, in their order. */
export const LEADING = [LOSS, "Validation loss", "Learning rate", TOKEN_RATE, STEP_RATE, "Gradient norm"];
export const MOST_CHARTS = 24;
/** What events and tables call the metrics whose charts have other titles. */
export const METRIC_OF_TITLE = new Map([
  ["Validation loss", "val_loss"],
  ["Learning rate", "lr"],
  [TOKEN_RATE, "tokens_per_s"],
  ["Gradient norm", "grad_norm"],
]);

/** Gives a function that takes one run's events in order. It calls `onValue` with each number and its chart's title. */
export function metricReader(onValue: (title: string, step: number, value: number) => void): (event: RunEvent) => void {
  const add = (title: string, step: number, value: unknown): void => {
    if (typeof value === "number") onValue(title, step, value);
  };
  let previous: EventOf<"step"> | undefined;
  return (event) => {
    // The wait between two attempts is not a slow step.
    if (event.type === "train_start") previous = undefined;
    if (event.type === "validation") {
      for (const [name, value] of Object.entries(event.metrics)) {
        add(/^((val|eval)[_/])?loss$/.test(name) ? "Validation loss" : `${name} (validation)`, event.step, value);
      }
    }
    if (event.type !== "step") return;
    const { step, time } = event;
    add(LOSS, step, event.loss);
    add("Learning rate", step, event.lr);
    add(TOKEN_RATE, step, event.tokens_per_s);
    add("Gradient norm", step, event.grad_norm);
    for (const name in event.metrics) add(name, step, event.metrics[name]);
    if (previous && time <= previous.time) return;
    if (previous && event.tokens_per_s == null) add(STEP_RATE, step, (step - previous.step) / (time - previous.time));
    previous = event;
  };
}
