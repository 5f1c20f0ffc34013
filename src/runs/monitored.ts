import type { MonitoredMetric } from "../../schemas/events.ts";
import type { Status } from "../../schemas/run.ts";

/** The names of the metrics that these runs monitor, each once. */
export function monitoredNames(statuses: readonly (Status | undefined)[]): string[] {
  return [...new Set(statuses.flatMap((status) => status?.monitor?.name ?? []))];
}

/** Orders the values of a metric with the best first: the lowest, unless it is monitored for its highest. */
export function bestFirst(mode: MonitoredMetric["mode"] | undefined): (a: number, b: number) => number {
  return (a, b) => (mode === "max" ? b - a : a - b);
}

/** The run that ended with the best value, among those that succeeded. They must all monitor the same metric. */
export function bestRun(statuses: readonly Status[]): Status | undefined {
  const monitors = statuses.flatMap(({ monitor }) => monitor ?? []);
  const [first] = monitors;
  if (!first || monitors.some(({ name, mode }) => name !== first.name || mode !== first.mode)) return undefined;
  const score = ({ metrics }: Status): number => metrics[first.name] as number;
  const scored = statuses.filter((status) => status.state === "succeeded" && Number.isFinite(score(status)));
  return scored.sort((a, b) => bestFirst(first.mode)(score(a), score(b)))[0];
}
