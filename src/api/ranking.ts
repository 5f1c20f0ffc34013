import type { MonitoredMetric } from "../../schemas/events.ts";
import type { Status } from "../../schemas/run.ts";
import { offer } from "../base/suggest.ts";
import { metricNames, metricOf } from "../runs/compare/metrics.ts";
import { bestFirst } from "../runs/monitored.ts";
import type { RunFolder } from "../runs/store/folder.ts";
import type { Listed } from "./list.ts";
import { endedAsPlanned } from "./success.ts";

export interface Ranking {
  metric: MonitoredMetric;
  /** Best first. Those that have not finished come after those that have, since their values are of an earlier step. */
  points: Listed[];
  best?: { id: string; overrides: string[]; value: number; rerun: string };
}

/** Undefined unless a metric is given, or the sweep was launched with `--metric`. */
export function rankedPoints(
  runs: readonly RunFolder[],
  statuses: readonly Status[],
  metric = runs[0]?.record.rank_by,
): Ranking | undefined {
  if (!metric) return undefined;
  const score = ({ status }: Listed): number => metricOf(status, metric.name);
  const tier = (point: Listed): number => (Number.isFinite(score(point)) ? Number(!endedAsPlanned(point.status)) : 2);
  const points = runs
    .map((run, index) => ({ run, status: statuses[index] as Status }))
    .sort((a, b) => tier(a) - tier(b) || (tier(a) < 2 ? bestFirst(metric.mode)(score(a), score(b)) : 0));
  const [first] = points;
  if (!first || tier(first) > 0) return { metric, points };
  const { id, sweep } = first.run.record;
  const best = { id, overrides: sweep?.varied ?? [], value: score(first), rerun: `recipe rerun ${id}` };
  return { metric, points, best };
}

/** Why these finished runs cannot be compared by a metric. */
export function whyUnscored(name: string, statuses: readonly Status[]): string {
  const names = metricNames(statuses);
  if (names.includes(name)) return `The metric ${name} is not a finite number.`;
  const advice = names.length > 0 ? offer(name, names) : "Report one with Reporter, or return a number as the result.";
  return `No metric called ${name} was reported. ${advice}`;
}
