import type { Listed } from "../../api/list.ts";
import { metricNames } from "../../runs/compare/metrics.ts";
import { type SweptValue, sweptKeys, sweptValues } from "../../runs/compare/swept.ts";
import { apartFrom, csv } from "./csv.ts";

const FIXED_COLUMNS = ["run", "recipe", "state", "step", "created", "place", "sweep"];

/** One row for each run, with a column for each swept key and each metric. */
export function runsCsv(listed: readonly Listed[]): string {
  const chosen = listed.map(({ run }) => sweptValues(run));
  const keys = sweptKeys(chosen);
  const metrics = metricNames(listed.map(({ status }) => status));
  const leading = [...FIXED_COLUMNS, ...apartFrom(FIXED_COLUMNS, keys, "config.")];
  const rows = listed.map(({ run: { record }, status }, index) => [
    record.id,
    record.recipe,
    status.state,
    status.step,
    new Date(record.created * 1000).toISOString(),
    record.launcher.place,
    record.sweep?.id,
    ...keys.map((key) => sweptCell(chosen[index]?.get(key))),
    ...metrics.map((name) => status.metrics[name]),
  ]);
  return csv([[...leading, ...apartFrom(leading, metrics, "metrics.")], ...rows]);
}

/** A swept `null` is spelt out, since an empty cell means that the run did not sweep the key. */
export function sweptCell(swept: SweptValue | undefined): unknown {
  return swept?.value === null ? "null" : swept?.value;
}
