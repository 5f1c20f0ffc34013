// Draws one chart, for the report and the live view alike.
import uPlot from "uplot";
import type { Line, StepRange } from "../parts/chart.ts";
import type { Points } from "../parts/curve.ts";
import { colourOf, formatValue } from "./look.ts";
import { showTip } from "./tip.ts";

interface Drawing {
  lines: readonly Line[];
  labels: readonly string[];
  shownSteps: StepRange;
}

const FEW_POINTS = 40;
// uPlot's own end too soon for a loss that has exploded, and it would draw no axis.
const TICK_GAPS = Array.from({ length: 320 }, (_, n) => [1, 2, 5].map((digit) => Number(`${digit}e${n - 15}`))).flat();

export function drawChart(
  holder: HTMLElement,
  drawing: Drawing,
  isLog: boolean,
  zoom: (steps: StepRange) => void,
): uPlot {
  const { labels, shownSteps } = drawing;
  const onScale = <T extends Points>(points: T): T =>
    isLog ? { ...points, values: points.values.map((value) => (value !== null && value > 0 ? value : null)) } : points;
  const lines = drawing.lines.map(onScale);
  // A line that has been smoothed stays faintly behind the smooth one.
  const strokes = [
    ...lines.map((line) => ({ ...line, isFaint: line.smoothed !== undefined })),
    ...lines.flatMap(({ run, smoothed }) => (smoothed ? { ...onScale(smoothed), run, isFaint: false } : [])),
  ];
  if (strokes.length === 0) strokes.push({ run: 0, steps: [], values: [], isFaint: false });
  const width = labels.length > 20 ? 1 : 1.5;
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
      y: { distr: isLog ? 3 : 1, range: valueRange(lines, shownSteps, isLog) },
    },
    axes: [
      { ...axis, size: 30, space: 70, incrs: TICK_GAPS.filter((gap) => gap >= 1) },
      {
        ...axis,
        size: 62,
        incrs: TICK_GAPS,
        values: (_, ticks) => ticks.map((tick) => (tick === null ? "" : formatValue(tick))),
      },
    ],
    series: [{}, ...strokes.map((stroke) => seriesOf(stroke, width))],
    cursor: { y: false, points: { show: false }, dataIdx: () => null, drag: { x: true, y: false, setScale: false } },
    hooks: {
      draw: [(plot) => markPoints(plot, lines, shownSteps)],
      setCursor: [(plot) => showTip(plot, lines, labels, shownSteps)],
      setSelect: [(plot) => select(plot, zoom)],
    },
  };
  const data = strokes.map(({ steps, values }) => [steps, values]);
  // uPlot's types do not describe the data of this mode.
  return new uPlot(options, [null, ...data] as unknown as uPlot.AlignedData, holder);
}

function seriesOf({ run, isFaint }: { run: number; isFaint: boolean }, width: number): uPlot.Series {
  const facets = [{ scale: "x" }, { scale: "y" }];
  return { facets, stroke: colourOf(run), alpha: isFaint ? 0.22 : 1, width, paths: uPlot.paths.linear?.() };
}

/** What the values span within the steps shown, with a margin. */
function valueRange(lines: readonly Line[], shownSteps: StepRange, isLog: boolean): uPlot.Range.MinMax {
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
function markPoints(plot: uPlot, lines: readonly Line[], shownSteps: StepRange): void {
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

function select(plot: uPlot, zoom: (steps: StepRange) => void): void {
  const { left, width } = plot.select;
  const range: StepRange = [Math.floor(plot.posToVal(left, "x")), Math.ceil(plot.posToVal(left + width, "x"))];
  // uPlot is still handling the mouse, so it must outlive this call.
  if (width > 4) setTimeout(() => zoom(range));
}
