import type { Status } from "../../../../schemas/run.ts";
import { formatDuration } from "../../../base/units.ts";
import { monitoredNames } from "../../../runs/monitored.ts";
import { formatMetric } from "../../../runs/status-wording.ts";
import { html, type Markup } from "../../parts/html.ts";
import { runName } from "../../parts/tables.ts";
import type { Address } from "../address.ts";
import type { KnownRun } from "../data/known-run.ts";
import { outlook } from "../data/usage.ts";
import { ago, firstLine, formatHours, progressOf, stateOf } from "./widgets.ts";

const MONITORED_COLUMNS = 2;
export const GPU_HOURS = "GPU-hours";

/** The metrics that get a column: those that are `wanted`, and the usual ones that any of these runs has. */
export function metricColumns(runs: readonly KnownRun[], ...wanted: (string | undefined)[]): string[] {
  const statuses = runs.map(({ status }) => status);
  const names = new Set([...wanted, "loss", "val_loss", ...monitoredNames(statuses).slice(0, MONITORED_COLUMNS)]);
  return [...names].flatMap((name) =>
    name && statuses.some(({ metrics }) => Object.hasOwn(metrics, name)) ? name : [],
  );
}

/** `title` makes the heading of a column that can be sorted by, given its key. */
export function runHeader(
  metrics: readonly string[],
  title: (text: string, key: string | undefined) => Markup | string = (text) => text,
): (Markup | string)[] {
  const scores = metrics.map((name) => title(name, name));
  const [step, hours, age] = [title("Step", "step"), title(GPU_HOURS, GPU_HOURS), title("Launched", undefined)];
  return ["Run", "State", step, "Time left", ...scores, "Loss curve", hours, "Place", age];
}

interface RowOptions {
  /** Gives the row a box with which the run is chosen for a comparison. */
  isChosen?: boolean;
  /** The run's position among those that the page draws. */
  line?: number;
}

export function runRow(address: Address, known: KnownRun, metrics: readonly string[], options: RowOptions): Markup {
  const hours = known.gpuHours();
  const {
    left,
    silence = 0,
    isHalted,
  } = (known.status.state === "running" && known.read((run) => outlook(run, known.status))) || {};
  const { name, status, run } = known;
  const { launcher, created } = run.record;
  const { isChosen, line } = options;
  const box =
    isChosen !== undefined &&
    html`<input type="checkbox" name="run" value="${name}" aria-label="Choose ${name}" autocomplete="off" ${isChosen && "checked"}>`;
  const label = known.label();
  const reason = known.damage ?? (status.state === "succeeded" ? "" : status.message);
  return html`<tr data-key="${name}">
<td class="name">${box}${line !== undefined && runName(line, "")}<a href="${address.toItem("runs", name)}" title="${label}">${label}<small>${name}</small></a></td>
<td class="state">${stateOf(known)}${reason && html`<small title="${reason}">${firstLine(reason)}</small>`}</td>
<td>${progressOf(status)}</td><td>${isHalted ? `silent for ${formatDuration(silence)}` : left === undefined ? "-" : formatDuration(left)}</td>
${metrics.map((metric) => html`<td class="metric">${formatMetric(status.metrics[metric])}</td>`)}
<td>${sparkline(status)}</td><td>${formatHours(hours)}</td><td>${launcher.place}</td><td class="quiet">${ago(created)}</td></tr>`;
}

function sparkline({ losses }: Status): Markup | undefined {
  const finite = losses.filter((loss): loss is number => Number.isFinite(loss));
  if (finite.length < 2) return undefined;
  const [low, high] = [Math.min(...finite), Math.max(...finite)];
  const points = finite.map((loss, index) =>
    [1 + (70 * index) / (finite.length - 1), 21 - (20 * (loss - low)) / (high - low || 1)].map((at) => at.toFixed(1)),
  );
  return html`<svg class="spark" width="72" height="22" aria-hidden="true"><polyline points="${points.join(" ")}"/></svg>`;
}
