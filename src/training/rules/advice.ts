import type { RuleProblem } from "../../recipe/types.ts";

export const WORLD_KEYS = ["launcher.nodes", "launcher.nproc_per_node", "launcher.gpus_per_node"];

/** A rule's answer when it has found something. */
export function problem(path: string, message: string, ...related: string[]): RuleProblem[] {
  return [{ path, message, related }];
}

/** A problem unless `value` is a multiple of the product of `factors`. Factors are named by key, or in words. */
export function needMultiple(
  path: string,
  value: number,
  factors: Record<string, number>,
  related: readonly string[] = [],
): RuleProblem[] {
  const unit = productOf(factors);
  if (value % unit === 0) return [];
  const message = `${value} is not a multiple of ${showFactors(factors)}. Use ${either(nearestMultiples(value, unit))}.`;
  return problem(path, message, ...keysOf(factors), ...related);
}

/** A problem unless `value` divides each of `wholes`. The values on offer divide them all. */
export function needDivisor(path: string, value: number, wholes: Record<string, number>): RuleProblem[] {
  const undivided = Object.entries(wholes).filter(([, whole]) => whole % value !== 0);
  if (undivided.length === 0) return [];
  const named = undivided.map(([name, whole]) => `${whole} (${name})`).join(" or ");
  const legal = nearestOf(value, divisorsOf(Object.values(wholes).reduce(gcd)));
  return problem(
    path,
    `${value} does not divide ${named}. Use ${either(legal)}.`,
    ...keysOf(Object.fromEntries(undivided)),
  );
}

export function productOf(factors: Record<string, number>): number {
  return Object.values(factors).reduce((product, factor) => product * factor, 1);
}

/** Such as `5 x 4 (data.micro_batch_size x data-parallel ranks)`. */
export function showFactors(factors: Record<string, number>): string {
  return `${Object.values(factors).join(" x ")} (${Object.keys(factors).join(" x ")})`;
}

export function nearestMultiples(value: number, unit: number): number[] {
  const below = Math.floor(value / unit) * unit;
  return below > 0 ? [below, below + unit] : [unit];
}

/** The legal values on either side of `value`. `legal` ascends. */
export function nearestOf(value: number, legal: readonly number[]): number[] {
  return [legal.findLast((other) => other < value) ?? [], legal.find((other) => other > value) ?? []].flat();
}

/** Ascending. */
export function divisorsOf(whole: number): number[] {
  const found = new Set<number>();
  for (let low = 1; low * low <= whole; low++) if (whole % low === 0) found.add(low).add(whole / low);
  return [...found].sort((a, b) => a - b);
}

export function either(values: readonly (number | string)[]): string {
  return values.join(" or ");
}

function gcd(a: number, b: number): number {
  return b === 0 ? a : gcd(b, a % b);
}

function keysOf(named: Record<string, number>): string[] {
  return Object.keys(named).filter((name) => /^\w+\.[\w.]+$/.test(name));
}
