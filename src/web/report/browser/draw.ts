// Runs in the report's page. The tables are already there; this draws the charts.
import uPlot from "uplot";
import type { Chart } from "../charts.ts";

type Line = Chart["lines"][number];
type Range = [number, number];

const element = <T extends HTMLElement>(selector: string, within: ParentNode = document): T =>
  within.querySelector(selector) as T;

const { labels, charts } = JSON.parse(element("#data").textContent) as { labels: string[]; charts: Chart[] };
const figures = [...document.querySelectorAll("figure")];
const switches = [...document.querySelectorAll<HTMLInputElement>("#runs tbody input")];
const tip = element("#tip");

const PALETTE = ["#3b82f6", "#f0801a", "#16a56b", "#e5484d", "#9b6cf0", "#12a5bd", "#e05fb0", "#b5960a"];
const colourOf = (run: number): string => PALETTE[run] ?? `hsl(${(run * 137.5) % 360} 55% 52%)`;
const MOST_IN_TIP = 8;
const FEW_POINTS = 40;
// uPlot's own end too soon for a loss that has exploded, and it would draw no axis.
const TICK_GAPS = Array.from({ length: 320 }, (_, n) => [1, 2, 5].map((digit) => Number(`${digit}e${n - 15}`))).flat();

const steps = charts.flatMap(({ lines }) =>
  lines.flatMap((line) => [...line.steps.slice(0, 1), ...line.steps.slice(-1)]),
);
const allSteps: Range = [steps.reduce((a, b) => Math.min(a, b), Infinity), steps.reduce((a, b) => Math.max(a, b), 0)];
let shownSteps = allSteps;
let plots: uPlot[] = [];

for (const name of document.querySelectorAll<HTMLElement>("[data-run]"))
  name.style.setProperty("--run", colourOf(Number(name.dataset.run)));
const all = element<HTMLInputElement>("#all");
all.addEventListener("change", () => {
  for (const box of switches) box.checked = all.checked;
});
document.addEventListener("change", drawAll);
window.addEventListener("resize", drawAll);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", drawAll);
for (const figure of figures) figure.addEventListener("dblclick", () => zoom(allSteps));
drawAll();

function zoom(range: Range): void {
  shownSteps = range;
  drawAll();
}

function drawAll(): void {
  for (const plot of plots) plot.destroy();
  plots = charts.map((chart, index) => draw(chart, figures[index] as HTMLElement));
}

function draw(chart: Chart, figure: HTMLElement): uPlot {
  const holder = element(".plot", figure);
  const isLog = element<HTMLInputElement>("input", figure).checked;
  const lines = chart.lines
    .filter(({ run }) => switches[run]?.checked)
    .map((line) =>
      isLog ? { ...line, values: line.values.map((value) => (value !== null && value > 0 ? value : null)) } : line,
    );
  const theme = getComputedStyle(document.body);
  const grid = { stroke: theme.getPropertyValue("--line"), width: 1 };
  const axis = { stroke: theme.getPropertyValue("--quiet"), grid, gap: 8, ticks: { show: false } };
  const [from, to] = shownSteps;
  const options: uPlot.Options = {
    // In this mode each line has steps of its own.
    mode: 2,
    pxAlign: false,
    width: holder.clientWidth,
    height: holder.clientHeight,
    padding: [8, 36, 0, 0],
    legend: { show: false },
    scales: {
      x: { time: false, range: from < to ? shownSteps : [from - 1, to + 1] },
      y: { distr: isLog ? 3 : 1, range: valueRange(lines, isLog) },
    },
    axes: [
      { ...axis, size: 30, space: 70, incrs: TICK_GAPS.filter((gap) => gap >= 1) },
      {
        ...axis,
        size: 62,
        incrs: TICK_GAPS,
        values: (_, ticks) => ticks.map((tick) => (tick === null ? "" : format(tick))),
      },
    ],
    series: [{}, ...(lines.length > 0 ? lines.map(seriesOf) : [seriesOf({ run: 0 })])],
    cursor: { y: false, points: { show: false }, dataIdx: () => null, drag: { x: true, y: false, setScale: false } },
    hooks: {
      draw: [(plot) => markPoints(plot, lines)],
      setCursor: [(plot) => showTip(plot, lines)],
      setSelect: [select],
    },
  };
  const data = lines.length > 0 ? lines.map(({ steps, values }) => [steps, values]) : [[[], []]];
  // uPlot's types do not describe the data of this mode.
  return new uPlot(options, [null, ...data] as unknown as uPlot.AlignedData, holder);
}

function seriesOf({ run }: { run: number }): uPlot.Series {
  const facets = [{ scale: "x" }, { scale: "y" }];
  return { facets, stroke: colourOf(run), width: labels.length > 20 ? 1 : 1.5, paths: uPlot.paths.linear?.() };
}

/** What the values span within the steps shown, with a margin. */
function valueRange(lines: readonly Line[], isLog: boolean): uPlot.Range.MinMax {
  let [low, high] = [Infinity, -Infinity];
  for (const { steps, values } of lines) {
    for (const [index, value] of values.entries()) {
      // A point just outside still sends its line across the edge.
      const step = steps[index] as number;
      const isShown = (steps[index + 1] ?? step) >= shownSteps[0] && (steps[index - 1] ?? step) <= shownSteps[1];
      if (value !== null && isShown) [low, high] = [Math.min(low, value), Math.max(high, value)];
    }
  }
  if (low > high) return [0.1, 1];
  if (isLog) return uPlot.rangeLog(low, high, 10, false);
  const margin = (high - low || Math.abs(high) || 1) * 0.06;
  return [low >= 0 ? Math.max(0, low - margin) : low - margin, high + margin];
}

/** Dots on short lines and on points that have no neighbour, and a dashed mark where a line stops being finite. */
function markPoints(plot: uPlot, lines: readonly Line[]): void {
  const { ctx, bbox } = plot;
  const pixel = devicePixelRatio;
  const xOf = (step: number): number =>
    step >= shownSteps[0] && step <= shownSteps[1] ? plot.valToPos(step, "x", true) : NaN;
  ctx.save();
  for (const { run, steps, values, firstNonFinite } of lines) {
    ctx.fillStyle = colourOf(run);
    for (const [index, value] of values.entries()) {
      const isAlone = (values[index - 1] ?? values[index + 1] ?? null) === null;
      if (value === null || (values.length > FEW_POINTS && !isAlone)) continue;
      ctx.beginPath();
      ctx.arc(xOf(steps[index] as number), plot.valToPos(value, "y", true), 2.5 * pixel, 0, 2 * Math.PI);
      ctx.fill();
    }
    for (let y = 0; firstNonFinite !== undefined && y < bbox.height; y += 8 * pixel) {
      ctx.fillRect(xOf(firstNonFinite), bbox.top + y, pixel, 4 * pixel);
    }
  }
  ctx.restore();
}

function select(plot: uPlot): void {
  const { left, width } = plot.select;
  const range: Range = [Math.floor(plot.posToVal(left, "x")), Math.ceil(plot.posToVal(left + width, "x"))];
  // uPlot is still handling the mouse, so it must outlive this call.
  if (width > 4) setTimeout(() => zoom(range));
}

/** The values nearest to the pointer. */
function showTip(plot: uPlot, lines: readonly Line[]): void {
  const { left = -1, top = -1 } = plot.cursor;
  const [step, pointed] = [plot.posToVal(left, "x"), plot.posToVal(top, "y")];
  const reach = Math.max(2, shownSteps[1] - shownSteps[0]) / 20;
  const near = (left < 0 ? [] : lines)
    .filter(({ steps }) => step >= Number(steps[0]) - reach && step <= Number(steps.at(-1)) + reach)
    .map(({ run, steps, values }) => {
      const at = steps.reduce(
        (best, one, index) => (Math.abs(one - step) < Math.abs(Number(steps[best]) - step) ? index : best),
        0,
      );
      return { run, step: steps[at] as number, value: values[at] ?? null };
    })
    .sort((a, b) => Math.abs(Number(a.value) - pointed) - Math.abs(Number(b.value) - pointed))
    .slice(0, MOST_IN_TIP)
    .sort((a, b) => Number(b.value) - Number(a.value));
  tip.hidden = near.length === 0;
  tip.replaceChildren(
    ...near.flatMap(({ run, step, value }) => {
      const cells = [labels[run], value === null ? "-" : format(value), `step ${step.toLocaleString("en")}`];
      const spans = cells.map((textContent) => Object.assign(document.createElement("span"), { textContent }));
      spans[0]?.classList.add("run");
      spans[0]?.style.setProperty("--run", colourOf(run));
      return spans;
    }),
  );
  const area = plot.over.getBoundingClientRect();
  const x = area.left + left;
  tip.style.left = `${Math.max(0, x + tip.offsetWidth + 32 > innerWidth ? x - tip.offsetWidth - 16 : x + 16)}px`;
  tip.style.top = `${Math.min(area.top + top + 16, innerHeight - tip.offsetHeight - 8)}px`;
}

function format(value: number): string {
  const rounded = Number(value.toPrecision(5));
  const size = Math.abs(rounded);
  if (size !== 0 && (size < 1e-3 || size >= 1e12)) return rounded.toExponential();
  return rounded.toLocaleString("en", { notation: size >= 1e4 ? "compact" : "standard", maximumSignificantDigits: 5 });
}
