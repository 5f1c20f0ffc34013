import type { RunEvent } from "../../../schemas/events.ts";
import type { Chart } from "../parts/chart.ts";
import { Curve } from "../parts/curve.ts";
import { LEADING, MOST_CHARTS, metricReader } from "../parts/metrics.ts";

/** One chart for each metric that any of the runs reported, and the names of those that found no room. */
export function chartsOf(runs: readonly Iterable<RunEvent>[]): { charts: Chart[]; omitted: string[] } {
  // A bucket for each pixel of a wide chart, but fewer in a large sweep, whose file must stay quick to open.
  const buckets = Math.max(32, Math.min(2048, Math.floor(16_000 / runs.length)));
  const charts = new Map(LEADING.map((title): [string, Chart] => [title, { title, lines: [] }]));
  const omitted = new Set<string>();
  for (const [run, events] of runs.entries()) {
    const curves = new Map<string, Curve>();
    const read = metricReader((title, step, value) => {
      if (!charts.has(title) && charts.size >= MOST_CHARTS) return void omitted.add(title);
      if (!charts.has(title)) charts.set(title, { title, lines: [] });
      if (!curves.has(title)) curves.set(title, new Curve(buckets));
      curves.get(title)?.add(step, value);
    });
    for (const event of events) read(event);
    for (const [title, curve] of curves) charts.get(title)?.lines.push({ run, ...curve.points() });
  }
  return { charts: [...charts.values()].filter(({ lines }) => lines.length > 0), omitted: [...omitted] };
}
