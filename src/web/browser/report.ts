// Runs in the report's page. The tables are already there; this draws the charts.
import type uPlot from "uplot";
import type { Chart, StepRange } from "../parts/chart.ts";
import { colourRunNames, element, onLookChange } from "./look.ts";
import { drawChart } from "./plot.ts";

const data: { labels: string[]; charts: Chart[]; allSteps: StepRange } = JSON.parse(element("#data").textContent);
const { labels, charts, allSteps } = data;
const figures = [...document.querySelectorAll("figure")];
const switches = [...document.querySelectorAll<HTMLInputElement>("#runs tbody input")];
let shownSteps = allSteps;
let plots: uPlot[] = [];

colourRunNames();
const all = element<HTMLInputElement>("#all");
all.addEventListener("change", () => {
  for (const box of switches) box.checked = all.checked;
});
document.addEventListener("change", drawAll);
onLookChange(drawAll);
for (const figure of figures) figure.addEventListener("dblclick", () => zoom(allSteps));
drawAll();

function zoom(range: StepRange): void {
  shownSteps = range;
  drawAll();
}

function drawAll(): void {
  for (const plot of plots) plot.destroy();
  plots = charts.map((chart, index) => {
    const figure = figures[index] as HTMLElement;
    const lines = chart.lines.filter(({ run }) => switches[run]?.checked);
    const isLog = element<HTMLInputElement>("input", figure).checked;
    return drawChart(element(".plot", figure), { lines, labels, shownSteps }, isLog, zoom);
  });
}
