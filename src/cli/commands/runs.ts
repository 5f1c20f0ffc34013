import { basename } from "node:path";
import type { Command } from "commander";
import { gpuQueueHere } from "../../../launchers/registry.ts";
import type { Status } from "../../../schemas/run.ts";
import { type Listed, listAndRefresh, type RunFilters } from "../../api/list.ts";
import { UsageError } from "../../base/errors.ts";
import { shortPath } from "../../base/short-path.ts";
import { offer } from "../../base/suggest.ts";
import { formatDuration } from "../../base/units.ts";
import { stringifyJson } from "../../config/json.ts";
import { isLive } from "../../runs/judging/follow.ts";
import { bestFirst, monitoredNames } from "../../runs/monitored.ts";
import { formatMetric, formatStep } from "../../runs/status-wording.ts";
import { openSession, wholeNumber } from "../args/run-arguments.ts";
import { withRunFilters } from "../args/run-list.ts";
import { escapeLine } from "../views/printable.ts";
import { paint, runSummary } from "../views/status-view.ts";
import { table } from "../views/table.ts";
import { dialog, print, style } from "../views/terminal.ts";

const MONITORED_COLUMNS = 3;

interface Flags extends RunFilters {
  sort?: string;
  reverse?: boolean;
  limit?: number;
  refresh?: boolean;
  json?: boolean;
}

export function define(command: Command): void {
  withRunFilters(command)
    .option(
      "--sort <metric>",
      "by `step` or a metric such as `val_loss`: lowest first, unless a run monitors its highest",
    )
    .option("--reverse", "in the opposite order")
    .option("-n, --limit <n>", "show only the first N", wholeNumber(1))
    .option("--refresh", "ask the clusters about their unfinished runs; with --on, also find runs launched elsewhere")
    .option("--json", "print the runs as JSON")
    .action(async (flags: Flags) => {
      const all = await listAndRefresh(await openSession(), flags, flags.refresh ?? false);
      const listed = inOrder(all, flags).slice(0, flags.limit);
      if (flags.json) {
        print(stringifyJson(listed.map(({ run, status, asOf }) => ({ ...runSummary(run, status), as_of: asOf }))));
        return;
      }
      if (listed.length === 0) dialog.notice("No runs.");
      else print(runsTable(listed, flags.sort));
      const queue = await gpuQueueHere();
      if (queue.length > 0) print(`\n${style.bold("GPUs of this machine")}\n${table(queue)}`);
      if (listed.some(({ asOf }) => asOf)) dialog.notice("--refresh asks the clusters for news.");
    });
}

const metricOf = (status: Status, name: string): number =>
  Number(name === "step" ? status.step : (status.metrics[name] ?? Number.NaN));

/** Newest first, or by a metric with the runs that lack it last. */
function inOrder(runs: readonly Listed[], { sort, reverse }: Flags): Listed[] {
  if (sort === undefined || runs.length === 0) return reverse ? [...runs] : runs.toReversed();
  const known = ["step", ...new Set(runs.flatMap(({ status }) => Object.keys(status.metrics)))];
  if (![...known, "loss", "val_loss"].includes(sort))
    throw new UsageError(`No run has the metric ${sort}. ${offer(sort, known)}`);
  const lacks = ({ status }: Listed): boolean => Number.isNaN(metricOf(status, sort));
  const compare = bestFirst(runs.findLast(({ status }) => status.monitor?.name === sort)?.status.monitor?.mode);
  const ranked = runs
    .filter((run) => !lacks(run))
    .sort((a, b) => compare(metricOf(a.status, sort), metricOf(b.status, sort)));
  return [...(reverse ? ranked.reverse() : ranked), ...runs.filter(lacks)];
}

function runsTable(listed: readonly Listed[], sort: string | undefined): string {
  const monitored = monitoredNames(listed.map(({ status }) => status)).slice(0, MONITORED_COLUMNS);
  const metrics = [...new Set(["loss", ...monitored, ...(sort === undefined || sort === "step" ? [] : [sort])])];
  const ago = (time: number): string => formatDuration(Date.now() / 1000 - time);
  const rows = listed.map(({ run: { record, dir }, status, asOf }) => [
    record.id,
    record.recipe,
    paint(status.state) + (asOf ? ` (${ago(asOf)} ago)` : ""),
    formatStep(status),
    ...metrics.map((name) => formatMetric(status.metrics[name])),
    ago(record.created),
    record.launcher.place,
    escapeLine(
      [...(record.sweep?.varied ?? []), ...(basename(dir) === record.id ? [] : [`in ${shortPath(dir)}`])].join(" "),
    ),
    isLive(status.state) ? escapeLine(status.message) : "",
  ]);
  return table([
    ["run", "recipe", "state", "step", ...metrics.map(escapeLine), "age", "place"].map(style.bold),
    ...rows,
  ]);
}
