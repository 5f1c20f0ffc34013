// A metric against one swept key, as SVG in which each dot is a link to its run.
import { isNumeric } from "../../../config/values.ts";
import type { SweptValue } from "../../../runs/compare/swept.ts";
import { html, type Markup } from "../../parts/html.ts";

interface Dot {
  swept: SweptValue;
  y: number;
  title: string;
  /** Its classes in the style sheet. */
  look: string;
  href: string;
}

/** Positions go from 0 to 1. */
interface Axis {
  at(value: number): number;
  ticks: { at: number; text: string }[];
}

const [WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM] = [520, 250, 76, 490, 14, 212];
const MOST_TICKS = 6;
const LONGEST_LABEL = 14;

export function scatter(dots: readonly Dot[], title: string, isLog: boolean): Markup {
  // A grid has few values, and each gets its own tick.
  const isNumbers =
    new Set(dots.map(({ swept }) => swept.text)).size > MOST_TICKS &&
    dots.every(({ swept }) => isNumeric(swept.value) && Number.isFinite(Number(swept.value)));
  const choices = [...new Set(dots.map(({ swept }) => swept.text))].sort(
    (a, b) => Number(a) - Number(b) || a.localeCompare(b, "en", { numeric: true }),
  );
  const xOf = ({ swept }: Dot): number => (isNumbers ? Number(swept.value) : choices.indexOf(swept.text));
  const xs = dots.map(xOf);
  // Keys such as a learning rate are swept over orders of magnitude.
  const isWide = Math.min(...xs) > 0 && Math.max(...xs) / Math.min(...xs) >= 30;
  const [x, y] = [
    isNumbers ? numberAxis(xs, isWide) : choiceAxis(choices),
    numberAxis(
      dots.map(({ y }) => y),
      isLog,
    ),
  ];
  const across = (at: number): string => (LEFT + at * (RIGHT - LEFT)).toFixed(1);
  const up = (at: number): string => (BOTTOM - at * (BOTTOM - TOP)).toFixed(1);
  // The table below has the same links, so the keyboard need not pass through every dot.
  return html`<svg class="scatter" viewBox="0 0 ${WIDTH} ${HEIGHT}" role="img" aria-label="${title}">
${y.ticks.map(({ at, text }) => html`<path d="M${LEFT} ${up(at)}H${RIGHT}"/><text x="${LEFT - 10}" y="${up(at)}" dy="4" text-anchor="end">${text}</text>`)}
${x.ticks.map(({ at, text }) => html`<path d="M${across(at)} ${TOP}V${BOTTOM}"/><text x="${across(at)}" y="${BOTTOM + 22}" text-anchor="middle">${text}</text>`)}
${dots.toReversed().map((dot) => html`<a href="${dot.href}" tabindex="-1"><circle class="${dot.look}" cx="${across(x.at(xOf(dot)))}" cy="${up(y.at(dot.y))}" r="${dot.look === "best" ? 7 : 5}"><title>${dot.title}</title></circle></a>`)}
</svg>`;
}

function numberAxis(values: readonly number[], isLog: boolean): Axis {
  const scaled = (value: number): number => (isLog ? Math.log10(value) : value);
  const [low, high] = [scaled(Math.min(...values)), scaled(Math.max(...values))];
  const at = (value: number): number => (high > low ? 0.05 + (0.9 * (scaled(value) - low)) / (high - low) : 0.5);
  const isDecades = isLog && high - low >= 2;
  const round = isDecades
    ? roundNumbers(low, high, 1).map((power) => 10 ** power)
    : roundNumbers(Math.min(...values), Math.max(...values), 0);
  return { at, ticks: round.map((value) => ({ at: at(value), text: tickText(value) })) };
}

/** A few evenly spaced round numbers from `low` to `high`, at least `leastGap` apart. */
function roundNumbers(low: number, high: number, leastGap: number): number[] {
  const rough = Math.max(leastGap, (high - low) / MOST_TICKS);
  const unit = 10 ** Math.floor(Math.log10(rough));
  const gap = [1, 2, 5, 10].map((digit) => digit * unit).find((each) => each >= rough);
  if (!gap || !Number.isFinite(gap)) return [low];
  const multiples = Array.from({ length: MOST_TICKS + 1 }, (_, index) => (Math.ceil(low / gap - 1e-9) + index) * gap);
  return multiples.filter((value) => value <= high + gap * 1e-9);
}

function tickText(value: number): string {
  const rounded = Number(value.toPrecision(6));
  return rounded !== 0 && (Math.abs(rounded) < 1e-3 || Math.abs(rounded) >= 1e6)
    ? rounded.toExponential()
    : `${rounded}`;
}

function choiceAxis(choices: readonly string[]): Axis {
  const at = (index: number): number => (index + 0.5) / choices.length;
  const every = Math.ceil(choices.length / MOST_TICKS);
  const short = (text: string): string => (text.length > LONGEST_LABEL ? `…${text.slice(1 - LONGEST_LABEL)}` : text);
  return {
    at,
    ticks: choices.flatMap((text, index) => (index % every === 0 ? { at: at(index), text: short(text) } : [])),
  };
}
