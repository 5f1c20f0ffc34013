import type { MonitoredMetric } from "../../../schemas/events.ts";
import type { CheckResult, State, Status } from "../../../schemas/run.ts";
import { type Ranking, rankedPoints, whyUnscored } from "../../api/ranking.ts";
import { endedAsPlanned, hasSucceeded } from "../../api/success.ts";
import type { Evidence } from "../../api/types.ts";
import { shortPath } from "../../base/short-path.ts";
import { formatBytes } from "../../base/units.ts";
import { stringifyJson } from "../../config/json.ts";
import { lastLines } from "../../runs/evidence.ts";
import { bestRun, monitoredNames } from "../../runs/monitored.ts";
import { countStates, formatMetric, formatStep, overallState } from "../../runs/status-wording.ts";
import type { Found } from "../../runs/store/find.ts";
import type { RunFolder } from "../../runs/store/folder.ts";
import type { Checkpoint } from "../../training/checkpoints.ts";
import { escapeLine } from "./printable.ts";
import { table } from "./table.ts";
import { style } from "./terminal.ts";

const PAINT = {
  passed: style.green,
  succeeded: style.green,
  failed: style.red,
  running: style.cyan,
  pending: style.dim,
  skipped: style.yellow,
  stopped: style.yellow,
  cancelled: style.yellow,
  unknown: style.yellow,
  pruned: style.dim,
};

/** A sweep's table has room for only so many of a test's metrics. */
const TEST_COLUMNS = 3;

/** Those that any of the runs has. `result` is the number that the program's function returned. */
function headlineMetrics(statuses: readonly Status[], mostOfTests?: number): string[] {
  const tested = [...new Set(statuses.flatMap((status) => status.test_metrics ?? []))].slice(0, mostOfTests);
  const names = new Set(["loss", "val_loss", ...monitoredNames(statuses), ...tested, "result"]);
  return [...names].filter((name) => statuses.some((status) => name in status.metrics));
}

export const paint = (word: State | CheckResult["result"]): string => PAINT[word](word);

/** A run's verdicts and where to find it; for a sweep, a table of its points. */
export function statusText(found: Found, statuses: readonly Status[], checkpoints: readonly Checkpoint[] = []): string {
  if (found.sweep !== undefined) return sweepText(found, statuses);
  const [run, status] = [found.runs[0] as RunFolder, statuses[0] as Status];
  const facts = [
    ...progressRows(status),
    ...(status.earlier_attempts ?? []).map(({ attempt, message }) => [`attempt ${attempt}`, message]),
    ...headlineMetrics([status]).map((name) => [
      escapeLine(name),
      `${formatMetric(status.metrics[name])}  ${name === "loss" ? sparkline(status.losses) : ""}`,
    ]),
    ...checkpoints.map(({ name, bytes, defect }) => ["checkpoint", `${name} (${defect ?? formatBytes(bytes)})`]),
    ["folder", shortPath(run.dir)],
    ...status.warnings.map((warning) => ["warning", warning]),
  ];
  const checks = status.checks.map(({ name, result, message }) => [paint(result), name, message]);
  const headline = `${paint(status.state)}${status.message && `: ${status.message}`}`;
  return [
    `${style.bold(run.record.recipe)} ${run.id} on ${run.record.launcher.place} ${headline}`,
    table(facts, "  "),
    table(checks, "  "),
  ]
    .filter(Boolean)
    .join("\n");
}

/** A program that reports no steps is not at step 0. */
function progressRows(status: Status): string[][] {
  const { step, max_steps, attempt } = status;
  if (step === 0 && max_steps === null) return attempt > 0 ? [["attempt", String(attempt)]] : [];
  return [["step", formatStep(status) + (attempt > 0 ? ` (attempt ${attempt})` : "")]];
}

/** The end of a failed worker's traceback or log, and where the whole log is. */
export function evidenceText(evidence: Evidence): string {
  const { rank, log, cluster } = evidence;
  const place = cluster === undefined ? shortPath(log) : `${cluster}:${log}`;
  return [...lastLines(evidence).map((line) => `  | ${line}`), `  rank ${rank}'s log: ${place}`].join("\n");
}

export function statusJson(found: Found, statuses: readonly Status[], more: object = {}): string {
  const runs = statuses.map((status, index) => runSummary(found.runs[index] as RunFolder, status));
  const ranking = rankedPoints(found.runs, statuses);
  const best = ranking && { metric: ranking.metric, best: ranking.best ?? null };
  const sweep = { id: found.sweep, state: overallState(statuses), ...best, ...more, runs };
  return stringifyJson(found.sweep === undefined ? { ...runs[0], ...more } : sweep, 2);
}

/** A run as `--json` shows it. */
export function runSummary({ dir, record }: RunFolder, status: Status): object {
  const { events_bytes, losses, ...shown } = status;
  return {
    ...shown,
    recipe: record.recipe,
    place: record.launcher.place,
    created: record.created,
    sweep: record.sweep,
    dir,
  };
}

/** `closing` takes the place of the line that counts the points. */
export function sweepText({ runs, sweep }: Found, statuses: readonly Status[], closing?: string): string {
  const ranking = rankedPoints(runs, statuses);
  const metrics = [...new Set([...(ranking ? [ranking.metric.name] : []), ...headlineMetrics(statuses, TEST_COLUMNS)])];
  const points = ranking?.points ?? statuses.map((status, index) => ({ run: runs[index] as RunFolder, status }));
  const rows = points.map(({ run, status }) => [
    status.id,
    run.record.sweep?.varied.join(" ") ?? "",
    paint(status.state),
    formatStep(status),
    ...metrics.map((name) => formatMetric(status.metrics[name])),
    hasSucceeded(status) ? "" : (status.message.split("\n")[0] ?? ""),
  ]);
  const header = ["run", "overrides", "state", "step", ...metrics.map(escapeLine)].map(style.bold);
  const count = closing ?? `sweep ${sweep}: ${countStates(statuses)}`;
  const ending = ranking ? [count, ...winnerLines(ranking)] : [...bestLine(runs, statuses), count];
  return [...(rows.length > 0 ? [table([header, ...rows])] : []), ...ending].join("\n");
}

function winnerLines({ metric, best, points }: Ranking): string[] {
  if (best) return [bestText([best.id, ...best.overrides], metric, best.value), `Run it again with: ${best.rerun}`];
  const finished = points.map(({ status }) => status).filter(endedAsPlanned);
  return finished.length > 0 ? [escapeLine(`The points cannot be ranked. ${whyUnscored(metric.name, finished)}`)] : [];
}

function bestText(point: readonly string[], { name, mode }: MonitoredMetric, value: unknown): string {
  const score = `${mode === "max" ? "highest" : "lowest"} ${name}, ${formatMetric(value)}`;
  return escapeLine(`best: ${point.join(" ")} has the ${score}`);
}

function bestLine(runs: readonly RunFolder[], statuses: readonly Status[]): string[] {
  const best = bestRun(statuses);
  if (!best?.monitor) return [];
  const point = [best.id, ...(runs[statuses.indexOf(best)]?.record.sweep?.varied ?? [])];
  return [bestText(point, best.monitor, best.metrics[best.monitor.name])];
}

function sparkline(losses: readonly unknown[]): string {
  const finite = losses.filter((loss): loss is number => Number.isFinite(loss));
  const [low, high] = [Math.min(...finite), Math.max(...finite)];
  const bar = (loss: number): string => "▁▂▃▄▅▆▇█"[Math.round(((loss - low) / (high - low || 1)) * 7)] ?? "!";
  return losses.map((loss) => bar(Number(loss))).join("");
}
