import { basename } from "node:path";
import { type Command, Option } from "commander";
import { gpuQueueHere } from "../../../launchers/registry.ts";
import { type Listed, listAndRefresh, type RunFilters } from "../../api/list.ts";
import type { Session } from "../../api/session.ts";
import { UsageError } from "../../base/errors.ts";
import { shortPath } from "../../base/short-path.ts";
import { formatDuration } from "../../base/units.ts";
import { stringifyJson } from "../../config/json.ts";
import { metricOf, ranked } from "../../runs/compare/metrics.ts";
import { isLive } from "../../runs/judging/follow.ts";
import { monitoredNames } from "../../runs/monitored.ts";
import { formatMetric, formatStep } from "../../runs/status-wording.ts";
import { findRuns } from "../../runs/store/find.ts";
import { pipelineIds } from "../../runs/store/pipelines.ts";
import { collect } from "../args/collect.ts";
import { openSession, wholeNumber } from "../args/run-arguments.ts";
import { withRunFilters } from "../args/run-list.ts";
import { sharedHelp } from "../args/shared-help.ts";
import { groupedView } from "../views/grouped-view.ts";
import { escapeLine } from "../views/printable.ts";
import { runsCsv } from "../views/runs-csv.ts";
import { paint, runSummary } from "../views/status-view.ts";
import { table } from "../views/table.ts";
import { dialog, print, style } from "../views/terminal.ts";

const MONITORED_COLUMNS = 3;
const REFRESH_HINT = "Some of these states are the last that were heard from a cluster. Add --refresh to update them.";

interface Flags extends RunFilters {
  sort?: string;
  reverse?: boolean;
  limit?: number;
  refresh?: boolean;
  over?: string[];
  json?: boolean;
  csv?: boolean;
}

export function define(command: Command): void {
  withRunFilters(command)
    .option(
      "--sort <metric>",
      "sort by `step` or by a metric such as `val_loss`; the lowest comes first, unless a run reports that highest is best",
    )
    .option("--reverse", "reverse the order")
    .option("-n, --limit <n>", "show only this many rows", wholeNumber(1))
    .option("--refresh", "ask the clusters about their unfinished runs; with --on, also find runs launched elsewhere")
    .option("--over <swept-key>", `with --sweep, ${sharedHelp.over}`, collect)
    .option("--json", "print the runs as JSON")
    .addOption(new Option("--csv", "print the runs as CSV, with every swept key and metric").conflicts("json"))
    .action(async (flags: Flags) => {
      if (flags.over && flags.sweep === undefined) {
        throw new UsageError("--over groups the points of one sweep. Name it with --sweep ID or --sweep latest.");
      }
      const session = await openSession();
      const filters = { ...flags, sweep: sweepId(session, flags.sweep) };
      const all = await listAndRefresh(session, filters, flags.refresh ?? false);
      const isStale = all.some(({ asOf }) => asOf);
      if (isStale && (flags.over || flags.csv) && !flags.json) dialog.notice(REFRESH_HINT);
      if (flags.over) return printGroups(all, flags.over, flags);
      const listed = inOrder(all, flags).slice(0, flags.limit);
      if (flags.csv) return print(runsCsv(listed));
      if (flags.json) {
        print(stringifyJson(listed.map(({ run, status, asOf }) => ({ ...runSummary(run, status), as_of: asOf }))));
        return;
      }
      if (listed.length === 0) dialog.notice("No runs.");
      else print(runsTable(listed, flags.sort));
      const queue = await gpuQueueHere();
      if (queue.length > 0) print(`\n${style.bold("GPUs of this machine")}\n${table(queue)}`);
      if (listed.some(({ asOf }) => asOf)) dialog.notice(REFRESH_HINT);
    });
}

/** `--sweep` takes the start of an id, and `latest` is none. */
function sweepId({ workspace }: Session, name: string | undefined): string | undefined {
  if (name === undefined || (name !== "latest" && !pipelineIds(workspace).includes(name))) return name;
  const { sweep, runs, pipeline } = findRuns(workspace, name);
  if (pipeline) {
    throw new UsageError(`${pipeline.id} is a pipeline, and --sweep takes a sweep. Use: recipe status ${pipeline.id}`);
  }
  if (sweep !== undefined) return sweep;
  throw new UsageError(`The latest run, ${runs[0]?.id}, is not a sweep. Give --sweep the id of one.`);
}

function printGroups(all: readonly Listed[], over: readonly string[], flags: Flags): void {
  if (all.length === 0)
    throw new UsageError(`No run of a sweep ${flags.sweep} was found. \`recipe runs\` lists the runs.`);
  const format = flags.json ? "json" : flags.csv ? "csv" : "table";
  print(groupedView(all, over, { ...flags, format }));
}

/** Newest first, or by a metric with the runs that lack it last. */
function inOrder(runs: readonly Listed[], { sort, reverse }: Flags): Listed[] {
  if (sort === undefined || runs.length === 0) return reverse ? [...runs] : runs.toReversed();
  const statuses = runs.map(({ status }) => status);
  return ranked(runs, ({ status }) => metricOf(status, sort), { statuses, sort, reverse });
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
