import { type Group, type Grouping, groupOver, type Summary } from "../../api/groups.ts";
import type { Listed } from "../../api/list.ts";
import { stringifyJson } from "../../config/json.ts";
import { ranked } from "../../runs/compare/metrics.ts";
import { monitoredNames } from "../../runs/monitored.ts";
import { countStates, formatMetric } from "../../runs/status-wording.ts";
import { apartFrom, csv } from "./csv.ts";
import { escapeLine } from "./printable.ts";
import { sweptCell } from "./runs-csv.ts";
import { table } from "./table.ts";
import { style } from "./terminal.ts";

const METRIC_COLUMNS = 5;
/** These describe the last step, and not how well a run did. */
const NOT_RESULTS = ["step", "lr", "grad_norm", "tokens_per_s"];

export interface GroupedOptions {
  format?: "table" | "json" | "csv";
  /** A metric, by whose mean the groups are ordered. */
  sort?: string;
  reverse?: boolean;
  limit?: number;
}

/** A sweep's metrics averaged over these keys, with one row for each combination of the other swept values. */
export function groupedView(
  listed: readonly Listed[],
  over: readonly string[],
  { format = "table", sort, reverse, limit }: GroupedOptions = {},
): string {
  const all = groupOver(listed, over);
  const statuses = listed.map(({ status }) => status);
  const inOrder =
    sort === undefined
      ? reverse
        ? all.groups.toReversed()
        : all.groups
      : ranked(all.groups, ({ summaries }) => summaries.get(sort)?.mean ?? Number.NaN, { statuses, sort, reverse });
  const shown = { ...all, groups: inOrder.slice(0, limit) };
  if (format === "json") return stringifyJson(shown.groups.map(groupJson));
  return format === "csv" ? groupsCsv(shown) : groupsTable(shown, sort);
}

function summarizedNames(groups: readonly Group[]): string[] {
  return [...new Set(groups.flatMap(({ summaries }) => [...summaries.keys()]))];
}

function groupJson({ values, counted, leftOut, summaries }: Group): object {
  return {
    values: Object.fromEntries([...values].map(([key, { value }]) => [key, value])),
    runs: counted.map(({ id }) => id),
    left_out: leftOut.map(({ id, state }) => ({ id, state })),
    metrics: Object.fromEntries(summaries),
  };
}

function groupsCsv({ keys, groups }: Grouping): string {
  const metrics = summarizedNames(groups);
  const figures = ["runs", "left_out", ...metrics.flatMap((name) => [`${name}_mean`, `${name}_std`, `${name}_n`])];
  const rows = groups.map(({ values, counted, leftOut, summaries }) => [
    ...keys.map((key) => sweptCell(values.get(key))),
    counted.length,
    leftOut.length,
    ...metrics.map((name) => summaries.get(name)).flatMap((one) => [one?.mean, one?.std, one?.n ?? 0]),
  ]);
  return csv([[...apartFrom(figures, keys, "config."), ...figures], ...rows]);
}

function groupsTable({ over, keys, groups }: Grouping, sort: string | undefined): string {
  const results = resultNames(groups);
  const metrics = [...new Set([...results.slice(0, METRIC_COLUMNS), ...(sort === undefined ? [] : [sort])])];
  const rows = groups.map(({ values, counted, leftOut, summaries }) => [
    ...keys.map((key) => values.get(key)?.text ?? "-"),
    String(counted.length),
    ...metrics.map((name) => summaryText(summaries.get(name), counted.length)),
    leftOut.length > 0 ? style.yellow(`left out: ${countStates(leftOut)}`) : "",
  ]);
  const header = [...keys, "runs", ...metrics].map((name) => style.bold(escapeLine(name)));
  const more = results.some((name) => !metrics.includes(name)) ? " `recipe runs --csv` has the other metrics." : "";
  const legend = `Each metric is the mean ± the standard deviation over ${over.join(" and ")}.${more}`;
  return `${table([header, ...rows])}\n${escapeLine(legend)}`;
}

/** Those that runs are judged by come first. */
function resultNames(groups: readonly Group[]): string[] {
  const statuses = groups.flatMap(({ counted }) => counted);
  const names = summarizedNames(groups);
  const tested = statuses.flatMap((status) => status.test_metrics ?? []);
  const headline = ["loss", "val_loss", ...monitoredNames(statuses), "result", ...tested];
  const others = names.filter((name) => !NOT_RESULTS.includes(name));
  return [...new Set([...headline.filter((name) => names.includes(name)), ...others])];
}

function summaryText(summary: Summary | undefined, runs: number): string {
  if (!summary) return "-";
  const { n, mean, std } = summary;
  const spread = std !== null && Number.isFinite(mean) ? ` ± ${formatMetric(std)}` : "";
  return formatMetric(mean) + spread + (n < runs ? ` (${n} of ${runs})` : "");
}
