import type uPlot from "uplot";
import type { StepRange } from "../parts/chart.ts";
import { colourRunNames, element } from "./look.ts";
import { drawChart } from "./plot.ts";

const drawn = new Map<HTMLElement, { plot: uPlot; version: string }>();

/** Draws the charts whose data or scale has changed, or all of them. */
export function drawCharts(zoom: (steps: StepRange) => void, { all = false } = {}): void {
  colourRunNames();
  const isLog = (holder: HTMLElement): boolean =>
    element<HTMLInputElement>("input", holder.parentNode as Element).checked;
  const versionOf = (holder: HTMLElement): string => `${isLog(holder)} ${holder.clientWidth} ${holder.dataset.chart}`;
  for (const [holder, { plot, version }] of drawn) {
    if (!all && holder.isConnected && version === versionOf(holder)) continue;
    plot.destroy();
    drawn.delete(holder);
  }
  for (const holder of document.querySelectorAll<HTMLElement>("[data-chart]")) {
    if (drawn.has(holder)) continue;
    const plot = drawChart(holder, JSON.parse(holder.dataset.chart as string), isLog(holder), zoom);
    drawn.set(holder, { plot, version: versionOf(holder) });
  }
}
