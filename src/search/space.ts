// A search's space, from overrides in Hydra's grammar, and its points as overrides again.
import type { Dimension, SearchSpec } from "../../schemas/search.ts";
import { isRecipeError, UsageError } from "../base/errors.ts";
import { type Override, parseOverride } from "../config/override/parse.ts";
import { type SweepOptions, valuesOf } from "../config/override/sweep.ts";
import { isSweep, type Steps, type Sweep } from "../config/override/written.ts";
import { floatText } from "../config/values.ts";
import { keyOf } from "../runs/compare/swept.ts";

interface Reading extends Pick<SweepOptions, "optionsOf"> {
  /** Hydra's Optuna sweeper lets `range()` reach its stop, which the grammar leaves out. */
  includesStop: boolean;
}

const SIGNIFICANT_DIGITS = 6;
/** Enough for any number that is typed, and too few for the noise of adding up steps. */
const EXACT_DIGITS = 15;

export function spaceOf(overrides: readonly string[], reading: Reading): Dimension[] {
  const space: Dimension[] = [];
  for (const [position, text] of overrides.entries()) {
    try {
      const override = parseOverride(text);
      const earlier = space.find(({ head }) => keyOf(head) === keyOf(text));
      if (earlier) throw new UsageError(`this would undo ${overrides[earlier.position]}. Give ${keyOf(text)} once`);
      if (isSweep(override.value)) space.push(dimensionOf(override, override.value, position, reading));
    } catch (error) {
      throw isRecipeError(error) ? new UsageError(`${text}: ${error.message}`) : error;
    }
  }
  return space;
}

function dimensionOf(override: Override, sweep: Sweep, position: number, reading: Reading): Dimension {
  const swept = { head: override.head, position };
  if (sweep.kind === "interval" && override.action !== "delete") {
    const { low, high, isInteger, isLog } = sweep;
    if (isLog && low <= 0) throw new UsageError("an interval with the tag log must begin above 0");
    return { ...swept, kind: isInteger ? "int" : "float", low, high, log: isLog };
  }
  const values = valuesOf(override, sweep, reading.optionsOf);
  if (sweep.kind === "sweep" && sweep.steps) return { ...swept, ...stepped(sweep.steps, values.length, reading) };
  return { ...swept, kind: "choice", values: [...new Set(values)] };
}

/** A range keeps its order, so that the sampler knows which values are near each other. */
function stepped(
  { start, stop, step, isInteger }: Steps,
  count: number,
  { includesStop }: Reading,
): Omit<Extract<Dimension, { low: number }>, "head" | "position"> {
  const at = (index: number): number => Number((start + index * step).toPrecision(EXACT_DIGITS));
  const last = includesStop && at(count) === stop ? stop : at(count - 1);
  const bounds = { low: Math.min(start, last), high: Math.max(start, last) };
  return { kind: isInteger ? "int" : "float", ...bounds, log: false, step: Math.abs(step) };
}

/** The override that gives a dimension this value. A drawn float is shortened, so that it can be read and typed. */
export function overrideFor(dimension: Dimension, value: string | number): string {
  if (dimension.kind !== "float") return `${dimension.head}=${value}`;
  const { low, high, step } = dimension;
  const size = Math.max(Math.abs(low), Math.abs(high));
  const sharedDigits = Math.max(0, Math.floor(Math.log10(size / (high - low))));
  const short = step
    ? Number(Number(value).toFixed(Math.max(decimalsOf(low), decimalsOf(step))))
    : Number(Number(value).toPrecision(Math.min(EXACT_DIGITS, SIGNIFICANT_DIGITS + sharedDigits)));
  return `${dimension.head}=${floatText(Math.min(high, Math.max(low, short)))}`;
}

function decimalsOf(number: number): number {
  const [digits = "", exponent] = number.toExponential().split("e");
  return Math.min(100, Math.max(0, (digits.split(".")[1]?.length ?? 0) - Number(exponent)));
}

/** The swept overrides of the point that lies so far along each dimension, from 0 to just under 1. */
export function pointAt(space: readonly Dimension[], fraction: (index: number) => number): string[] {
  return space.map((dimension, index) => {
    const part = fraction(index);
    if (dimension.kind === "choice") {
      return overrideFor(dimension, dimension.values[Math.floor(part * dimension.values.length)] as string);
    }
    const { low, high, log, step = dimension.kind === "int" ? 1 : undefined } = dimension;
    const value = log ? low * (high / low) ** part : low + part * (high - low);
    return overrideFor(dimension, step ? low + Math.round((value - low) / step) * step : value);
  });
}

/** All the overrides of a point, in the order in which they were typed. */
export function overridesAt(
  { overrides, space }: Pick<SearchSpec, "overrides" | "space">,
  varied: readonly string[],
): string[] {
  const chosen = new Map(space.map(({ position }, index) => [position, varied[index]]));
  return overrides.map((text, position) => chosen.get(position) ?? text);
}
