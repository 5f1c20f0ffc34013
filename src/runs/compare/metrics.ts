import type { Status } from "../../../schemas/run.ts";
import { UsageError } from "../../base/errors.ts";
import { offer } from "../../base/suggest.ts";
import { bestFirst } from "../monitored.ts";

/** The names of the metrics that any of these runs has. */
export function metricNames(statuses: readonly Status[]): string[] {
  return [...new Set(statuses.flatMap(({ metrics }) => Object.keys(metrics)))];
}

/** A metric or the step. It is NaN if the run has no such metric. */
export function metricOf(status: Status, name: string): number {
  return Number(name === "step" ? status.step : (status.metrics[name] ?? Number.NaN));
}

interface Ranking {
  /** The runs behind the rows, which say what metrics there are and which way each is monitored. */
  statuses: readonly Status[];
  sort: string;
  reverse?: boolean;
}

/** Rows with the best score first. Those whose score is NaN come last, in either order. */
export function ranked<Row>(
  rows: readonly Row[],
  score: (row: Row) => number,
  { statuses, sort, reverse }: Ranking,
): Row[] {
  const known = ["step", ...metricNames(statuses)];
  if (![...known, "loss", "val_loss"].includes(sort))
    throw new UsageError(`No run has the metric ${sort}. ${offer(sort, known)}`);
  const lacks = (row: Row): boolean => Number.isNaN(score(row));
  const compare = bestFirst(statuses.findLast(({ monitor }) => monitor?.name === sort)?.monitor?.mode);
  const scored = rows.filter((row) => !lacks(row)).sort((a, b) => compare(score(a), score(b)));
  return [...(reverse ? scored.reverse() : scored), ...rows.filter(lacks)];
}
