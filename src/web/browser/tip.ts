import type uPlot from "uplot";
import type { Line, StepRange } from "../parts/chart.ts";
import { colourOf, element, formatValue } from "./look.ts";

const MOST_IN_TIP = 8;

/** The values nearest to the pointer. */
export function showTip(plot: uPlot, lines: readonly Line[], labels: readonly string[], shownSteps: StepRange): void {
  const tip = element("#tip");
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
      const cells = [labels[run], value === null ? "-" : formatValue(value), `step ${step.toLocaleString("en")}`];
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
