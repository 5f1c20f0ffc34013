import type { Status } from "../../schemas/run.ts";
import { UsageError } from "../base/errors.ts";
import { offer } from "../base/suggest.ts";
import { some } from "../base/wording.ts";
import { canonicalJson } from "../config/json.ts";
import { isNumeric } from "../config/values.ts";
import { metricNames } from "../runs/compare/metrics.ts";
import { type SweptValue, sweptKeys, sweptValues } from "../runs/compare/swept.ts";
import type { Listed } from "./list.ts";
import { endedAsPlanned } from "./success.ts";

export interface Summary {
  /** How many of the counted runs have the metric. */
  n: number;
  mean: number;
  /** The sample standard deviation, which one run does not have. */
  std: number | null;
}

/** The points of a sweep that differ only in the keys that are averaged over. */
export interface Group {
  values: Map<string, SweptValue>;
  /** Those that ended as planned. The metrics of any other run are from an earlier step, and would not compare. */
  counted: Status[];
  leftOut: Status[];
  /** By metric, and for `step`. */
  summaries: Map<string, Summary>;
}

export interface Grouping {
  /** The full names of the keys that are averaged over, and of the other swept keys. */
  over: string[];
  keys: string[];
  /** In the order of the sweep. */
  groups: Group[];
}

/** Groups the points of one sweep. Each of `names` is a swept key, or the end of just one. */
export function groupOver(listed: readonly Listed[], names: readonly string[]): Grouping {
  // A copy of a run's folder is not a second measurement.
  const points = [...new Map(listed.map((point) => [point.run.id, point])).values()];
  const sweeps = [...new Set(points.map(({ run }) => run.record.sweep?.id ?? run.id))];
  if (sweeps.length > 1) {
    throw new UsageError(`--over groups one sweep, and this could be any of ${some(sweeps, 5)}. Type more of its id.`);
  }
  const chosen = points.map(({ run }) => sweptValues(run));
  const swept = sweptKeys(chosen);
  const over = [...new Set(names.map((name) => fullKey(name, swept)))];
  const keys = swept.filter((key) => !over.includes(key));

  const members = new Map<string, { values: Group["values"]; statuses: Status[] }>();
  for (const [index, { status }] of points.entries()) {
    const values = new Map([...(chosen[index] ?? [])].filter(([key]) => keys.includes(key)));
    const identity = canonicalJson(keys.map((key) => values.get(key)?.value));
    const group = members.get(identity) ?? { values, statuses: [] };
    group.statuses.push(status);
    members.set(identity, group);
  }
  const groups = [...members.values()].map(({ values, statuses }) => {
    const counted = statuses.filter(endedAsPlanned);
    const leftOut = statuses.filter((status) => !endedAsPlanned(status));
    return { values, counted, leftOut, summaries: summariesOf(counted) };
  });
  return { over, keys, groups };
}

function fullKey(name: string, swept: readonly string[]): string {
  if (swept.includes(name)) return name;
  const matches = swept.filter((key) => key.endsWith(`.${name}`) || key.endsWith(`/${name}`));
  if (matches.length > 1) throw new UsageError(`--over ${name} could be ${matches.join(" or ")}. Give the whole key.`);
  if (matches[0] !== undefined) return matches[0];
  throw new UsageError(`--over names ${name}, which is not swept. ${offer(name, swept)}`);
}

function summariesOf(statuses: readonly Status[]): Map<string, Summary> {
  const summaries = new Map<string, Summary>();
  for (const name of ["step", ...metricNames(statuses)]) {
    const values = statuses.map(({ step, metrics }) => (name === "step" ? step : metrics[name])).filter(isNumeric);
    if (values.length > 0) summaries.set(name, summarize(values.map(Number)));
  }
  return summaries;
}

/** A NaN makes the mean NaN. Leaving it out would flatter a setting that diverges. */
function summarize(values: readonly number[]): Summary {
  const n = values.length;
  const sum = (term: (value: number) => number): number => values.reduce((total, value) => total + term(value), 0);
  // Measured from one of the values, equal values have exactly their own mean, and a spread of 0.
  const origin = values.find(Number.isFinite) ?? 0;
  const mean = origin + sum((value) => value - origin) / n;
  return { n, mean, std: n > 1 ? Math.sqrt(sum((value) => (value - mean) ** 2) / (n - 1)) : null };
}
