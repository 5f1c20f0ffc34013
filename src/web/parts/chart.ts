import type { Points } from "./curve.ts";
import { html, type Markup } from "./html.ts";
import { runName } from "./tables.ts";

export interface Line extends Points {
  /** The position among the page's runs. */
  run: number;
  smoothed?: Points;
}

export interface Chart {
  title: string;
  lines: Line[];
}

export type StepRange = [from: number, to: number];

/** From the first step of any line to the last. */
export function stepsOf(charts: readonly Chart[]): StepRange {
  const ends = charts.flatMap(({ lines }) => lines.flatMap(({ steps }) => [...steps.slice(0, 1), ...steps.slice(-1)]));
  return [ends.reduce((a, b) => Math.min(a, b), ends[0] ?? 0), ends.reduce((a, b) => Math.max(a, b), 0)];
}

/** The frame that the page's script draws a chart in. `data` is for a page that keeps each chart's data in its frame. */
export function chartFigure(
  { title, lines }: Chart,
  labels: readonly string[],
  { isLog = false, data }: { isLog?: boolean; data?: string } = {},
): Markup {
  const broken = lines.map(
    ({ run, firstNonFinite }) =>
      firstNonFinite !== undefined && html`<li>${runName(run, labels[run])}: not finite at step ${firstNonFinite}</li>`,
  );
  return html`<figure class="panel" data-key="${title}">
<figcaption>${title}<label><input type="checkbox" name="log" value="${title}" autocomplete="off" ${isLog && "checked"}>log</label></figcaption>
<div class="plot" role="img" aria-label="${title} by step" ${data !== undefined && html`data-chart="${data}"`}></div><ul>${broken}</ul></figure>`;
}
