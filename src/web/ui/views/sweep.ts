// A sweep or a search: its metric against each swept key, and its points with the best first.
import type { MonitoredMetric } from "../../../../schemas/events.ts";
import type { SearchView } from "../../../../schemas/search.ts";
import { rankedPoints } from "../../../api/ranking.ts";
import { endedAsPlanned } from "../../../api/success.ts";
import { UsageError } from "../../../base/errors.ts";
import { counted } from "../../../base/wording.ts";
import { metricNames, metricOf } from "../../../runs/compare/metrics.ts";
import { sweptKeys, sweptValues } from "../../../runs/compare/swept.ts";
import { countStates, formatMetric, overallState } from "../../../runs/status-wording.ts";
import { html, type Markup } from "../../parts/html.ts";
import { badge, table } from "../../parts/tables.ts";
import type { KnownRun } from "../data/known-run.ts";
import type { View, Visit } from "./frame.ts";
import { paged } from "./pages.ts";
import { metricColumns, runHeader, runRow } from "./run-table.ts";
import { scatter } from "./scatter.ts";
import { ago, command, commandsFor, empty, facts, heading, menu, notice } from "./widgets.ts";

const MOST_DOTS = 1000;
const BEST_COMPARED = 8;
const SHOWN_REFUSALS = 20;

/** `isGuessed` is set where no run says which way is better, so that the reader has to. */
type ShownMetric = MonitoredMetric & { isGuessed?: boolean };

export async function sweepView(visit: Visit, id: string): Promise<View> {
  const { project, address } = visit;
  const indexOf = ({ run }: KnownRun): number => run.record.sweep?.index ?? 0;
  // In the order that `status` has, so that both name the same winner of a tie.
  const points = project.runs.filter(({ run }) => run.record.sweep?.id === id).sort((a, b) => indexOf(a) - indexOf(b));
  const search = project.searches.get(id);
  const record = search?.record.template ?? points[0]?.run.record;
  if (!record) throw new UsageError(`This project has no sweep or search called ${id}. It may have been removed.`);
  const look = search && (await project.lookAt(search));
  const statuses = points.map(({ status }) => status);
  const state = search ? (look?.value?.state ?? "unknown") : overallState(statuses);
  const metric = metricToShow(visit, points, search?.record.metric ?? record.rank_by);
  const ranking = rankedPoints(
    points.map(({ run }) => run),
    statuses,
    metric,
  );
  const ranks = new Map(ranking?.points.map(({ run }, rank) => [run, rank]));
  points.sort((a, b) => (ranks.get(a.run) ?? 0) - (ranks.get(b.run) ?? 0));
  const best = ranking?.best && points[0];

  const { shown, pager } = paged(address, points);
  const columns = metricColumns(shown, metric?.name);
  const rows = shown.map((known) => runRow(address, known, columns, {}));
  const compared = points.slice(0, BEST_COMPARED).map(({ name }) => name);
  const kind = search ? "search" : "sweep";
  const body = html`${heading(`${record.recipe} ${kind}`, badge(state), html`<code>${id}</code> on ${record.launcher.place}, launched ${ago(record.created)}`)}
<div>${state !== "succeeded" && notice(look?.value?.message)}${notice(look?.problem && `The search's state may be out of date: ${look.problem}`)}</div>
${facts([
  [search ? `Trials, of ${search.record.trials}` : "Points", countStates(statuses) || "none yet"],
  [`${metric?.mode === "max" ? "Highest" : "Lowest"} ${metric?.name}`, best && formatMetric(ranking?.best?.value)],
  ["Best", best && html`<a href="${address.toItem("runs", best.name)}">${best.run.record.sweep?.varied.join(" ")}</a>`],
])}
<section><h2>The metric against each swept key</h2>${metric ? scatters(visit, points, metric, best) : empty("No run has reported a metric yet.")}</section>
<section><h2>Runs ${rows.length > 0 && html`<small>with the best first. <a href="${address.to("/compare", { run: compared })}">Compare the curves of the first ${compared.length}</a></small>`}</h2>
${rows.length > 0 ? table("list", runHeader(columns), rows) : empty("No trial has started yet.")}${pager}</section>
<section>${refusals(look?.value)}</section>
<section><h2>Commands</h2>${commandsFor(id, state, !!best && command("rerun", best.name), command("report", id))}</section>`;
  return { title: `${record.recipe} ${kind} ${id}`, body };
}

/** The one in the address, else the one that the launch named, else the one that its runs monitor, else a loss. */
function metricToShow(
  { address }: Visit,
  points: readonly KnownRun[],
  named?: MonitoredMetric,
): ShownMetric | undefined {
  const statuses = points.map(({ status }) => status);
  const monitored = [named, ...statuses.map(({ monitor }) => monitor)];
  const names = metricNames(statuses);
  const wishes = [
    address.get("metric"),
    ...monitored.map((each) => each?.name),
    "val_loss",
    "result",
    "loss",
    ...names,
  ];
  const name = wishes.find((each) => each !== undefined && names.includes(each));
  if (name === undefined) return undefined;
  const known = monitored.find((each) => each?.name === name);
  return known ?? { name, mode: address.get("best") === "max" ? "max" : "min", isGuessed: true };
}

function scatters(
  { address }: Visit,
  points: readonly KnownRun[],
  shown: ShownMetric,
  best: KnownRun | undefined,
): Markup {
  const metric = shown.name;
  const isLog = address.get("scale") === "log";
  const scored = points.filter(
    ({ status }) => Number.isFinite(metricOf(status, metric)) && (!isLog || metricOf(status, metric) > 0),
  );
  const drawn = scored.slice(0, MOST_DOTS).map((known) => ({ known, values: sweptValues(known.run) }));
  const figures = sweptKeys(drawn.map(({ values }) => values)).map((key) => {
    const dots = drawn.flatMap(({ known, values }) => {
      const [swept, y] = [values.get(key), metricOf(known.status, metric)];
      const title = `${known.run.record.sweep?.varied.join(" ")}: ${metric} ${formatMetric(y)}, ${known.status.state}`;
      const look = known === best ? "best" : endedAsPlanned(known.status) ? "final" : `early ${known.status.state}`;
      return swept ? { swept, y, title, look, href: address.toItem("runs", known.name) } : [];
    });
    return html`<figure class="panel" data-key="${key}"><figcaption>${key}</figcaption>${scatter(dots, `${metric} against ${key}`, isLog)}</figure>`;
  });
  const names = metricNames(points.map(({ status }) => status)).map((name) => [name, name] as const);
  const unseen = points.length - drawn.length;
  return html`<div class="controls">${menu("metric", "Metric", names, metric)}
<label><input type="checkbox" name="scale" value="log" autocomplete="off" ${isLog && "checked"}>log</label>
${shown.isGuessed && html`<label><input type="checkbox" name="best" value="max" autocomplete="off" ${shown.mode === "max" && "checked"}>Highest is best</label>`}
<span class="quiet end">The green dot is the best. A hollow one did not reach its last step.${unseen > 0 && ` ${counted(unseen, "run")} cannot be drawn.`}</span></div>
${figures.length > 0 ? html`<div class="scatters">${figures}</div>` : empty(`No run has a value of ${metric} that can be drawn.`)}`;
}

function refusals(view: SearchView | undefined): Markup | false {
  const refused = view?.progress.refused ?? [];
  const rows = refused
    .slice(0, SHOWN_REFUSALS)
    .map(
      ({ varied, message }) =>
        html`<tr><td><code>${varied.join(" ")}</code></td><td class="prose">${message}</td></tr>`,
    );
  return (
    rows.length > 0 &&
    html`<h2>Refused points <small>${refused.length} in all</small></h2>${table("refused", [], rows)}`
  );
}
