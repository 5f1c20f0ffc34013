// The live charts of some runs, with their controls.
import { some } from "../../../base/wording.ts";
import { type Chart, chartFigure, type StepRange, stepsOf } from "../../parts/chart.ts";
import { html, type Markup } from "../../parts/html.ts";
import { LEADING, METRIC_OF_TITLE, MOST_CHARTS } from "../../parts/metrics.ts";
import type { KnownRun } from "../data/known-run.ts";
import { smoothed } from "../data/series.ts";
import type { Visit } from "./frame.ts";
import { empty, notice } from "./widgets.ts";

const MOST_SMOOTHING = 99;

/** What tells these runs apart: their swept values if they are of one sweep, and otherwise their recipes and ids. */
export function labelsOf(runs: readonly KnownRun[]): string[] {
  const isOneSweep = new Set(runs.map(({ run }) => run.record.sweep?.id)).size === 1;
  return runs.map(
    ({ name, run: { record } }) => (isOneSweep && record.sweep?.varied.join(" ")) || `${record.recipe} ${name}`,
  );
}

/** A preview has only the first chart. */
export async function chartsSection(
  { project, address }: Visit,
  runs: readonly KnownRun[],
  { isPreview = false } = {},
): Promise<Markup> {
  const events = await Promise.all(runs.map((known) => project.eventsOf(known)));
  const [from, to, filter] = [address.count("from"), address.count("to"), address.get("metric")];
  const smoothing = Math.min(address.count("smooth") ?? 0, MOST_SMOOTHING);
  const reported = new Set(events.flatMap((each) => [...(each?.series.keys() ?? [])]));
  const titles = [...new Set([...LEADING, ...reported])].filter(
    (title) =>
      reported.has(title) &&
      `${title}\n${METRIC_OF_TITLE.get(title) ?? ""}`.toLowerCase().includes(filter?.toLowerCase() ?? ""),
  );
  // A stretch for each pixel of a wide chart, but fewer for many runs, whose page must stay quick to refresh.
  const buckets = Math.max(64, Math.min(1024, Math.floor(4096 / runs.length)));
  const charts = titles.slice(0, isPreview ? 1 : MOST_CHARTS).map((title): Chart => {
    const lines = events.flatMap((each, run) => {
      const found = each?.series.get(title)?.within([from ?? -Infinity, to ?? Infinity], buckets);
      return found
        ? { run, ...found.points, smoothed: smoothing ? smoothed(found.means, smoothing / 100) : undefined }
        : [];
    });
    return { title, lines };
  });

  const [labels, [first, last]] = [labelsOf(runs), stepsOf(charts)];
  const shownSteps: StepRange = [from ?? first, to ?? last];
  const figures = charts.map((chart) => {
    const data = JSON.stringify({ lines: chart.lines, labels, shownSteps });
    return chartFigure(chart, labels, { isLog: address.all("log").includes(chart.title), data });
  });
  const gaps = events.map((each) => each?.problem && `Some steps may be missing: ${each.problem}`);
  if (isPreview)
    return html`${gaps.map((text) => notice(text))}${figures.length > 0 && html`<div class="charts preview">${figures}</div>`}`;
  const omitted = titles.slice(MOST_CHARTS);
  const unloggable = charts
    .filter(({ title }) => address.all("log").includes(title))
    .flatMap(({ title, lines }) =>
      lines.some(({ values }) => values.some((value) => Number(value) > 0)) ? [] : title,
    );
  const notices = [
    events.some((each) => each?.isBehind) && "A long history is being read, so the charts show only its start so far.",
    omitted.length > 0 && `There is no room for ${some(omitted)}. Filter the charts to see them.`,
    ...gaps,
    from !== undefined && to !== undefined && from > to && "The first step is after the last, so nothing is drawn.",
    unloggable.length > 0 && `A log scale shows only values above zero, and ${some(unloggable)} has none.`,
  ];
  const step = (name: string, label: string, value: number | undefined, otherwise: number): Markup =>
    html`<input type="number" min="0" name="${name}" value="${value}" placeholder="${otherwise}" aria-label="${label}" autocomplete="off">`;
  const controls = html`<div class="controls">
<input type="search" name="metric" value="${filter}" placeholder="Filter the charts" aria-label="Filter the charts" autocomplete="off">
<label>Smoothing <input type="range" name="smooth" min="0" max="${MOST_SMOOTHING}" value="${smoothing}" autocomplete="off"></label><output>${(smoothing / 100).toFixed(2)}</output>
<span>Steps ${step("from", "First step", from, first)} to ${step("to", "Last step", to, last)}</span>
${(from ?? to) !== undefined && html`<a href="${address.with({ from: undefined, to: undefined })}">Show all steps</a>`}</div>`;
  const none =
    reported.size > 0 ? "No chart matches the filter." : "No step has been reported, so there is nothing to draw.";
  return html`<section data-key="charts"><h2>Charts ${charts.length > 0 && html`<small>by step. Drag to zoom, and double-click to come back.</small>`}</h2>
${reported.size > 0 && controls}<div data-key="notices">${notices.map((text) => notice(text || undefined))}</div>
${charts.length > 0 ? html`<div class="charts">${figures}</div>` : empty(none)}</section>`;
}
