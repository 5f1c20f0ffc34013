import type { EventOf, RunEvent } from "../../../schemas/events.ts";
import { Curve, type Points } from "./curve.ts";

export interface Chart {
  title: string;
  /** `run` is the position among the report's runs. */
  lines: (Points & { run: number })[];
}

const LOSS = "Loss";
const STEP_RATE = "Throughput (steps/s)";
const TOKEN_RATE = "Throughput (tokens/s)";
const LEADING = [LOSS, "Validation loss", "Learning rate", TOKEN_RATE, STEP_RATE, "Gradient norm"];
const MOST_METRICS = 24;

/** One chart for each metric that any of the runs reported, and the names of those that found no room. */
export function chartsOf(runs: readonly Iterable<RunEvent>[]): { charts: Chart[]; omitted: string[] } {
  // A bucket for each pixel of a wide chart, but fewer in a large sweep, whose file must stay quick to open.
  const buckets = Math.max(32, Math.min(2048, Math.floor(16_000 / runs.length)));
  const charts = new Map(LEADING.map((title): [string, Chart] => [title, { title, lines: [] }]));
  const omitted = new Set<string>();
  for (const [run, events] of runs.entries()) {
    const curves = new Map<string, Curve>();
    readMetrics(events, (title, step, value) => {
      if (typeof value !== "number") return;
      if (!charts.has(title) && charts.size >= MOST_METRICS) return void omitted.add(title);
      if (!charts.has(title)) charts.set(title, { title, lines: [] });
      if (!curves.has(title)) curves.set(title, new Curve(buckets));
      curves.get(title)?.add(step, value);
    });
    for (const [title, curve] of curves) charts.get(title)?.lines.push({ run, ...curve.points() });
  }
  return { charts: [...charts.values()].filter(({ lines }) => lines.length > 0), omitted: [...omitted] };
}

function readMetrics(events: Iterable<RunEvent>, add: (title: string, step: number, value: unknown) => void): void {
  let previous: EventOf<"step"> | undefined;
  for (const event of events) {
    // The wait between two attempts is not a slow step.
    if (event.type === "train_start") previous = undefined;
    if (event.type === "validation") {
      for (const [name, value] of Object.entries(event.metrics)) {
        add(/^((val|eval)[_/])?loss$/.test(name) ? "Validation loss" : `${name} (validation)`, event.step, value);
      }
    }
    if (event.type !== "step") continue;
    const { step, time } = event;
    add(LOSS, step, event.loss);
    add("Learning rate", step, event.lr);
    add(TOKEN_RATE, step, event.tokens_per_s);
    add("Gradient norm", step, event.grad_norm);
    for (const name in event.metrics) add(name, step, event.metrics[name]);
    if (previous && time <= previous.time) continue;
    if (previous && event.tokens_per_s == null) add(STEP_RATE, step, (step - previous.step) / (time - previous.time));
    previous = event;
  }
}
