import { isRecipeError, UsageError } from "../../base/errors.ts";
import { offer } from "../../base/suggest.ts";
import { MAX_POINTS } from "../limits.ts";
import { wildcard } from "../paths.ts";
import { type Override, parseOverride } from "./parse.ts";
import { isSweep, optionText, type Sweep } from "./written.ts";

export interface Point {
  overrides: string[];
  /** Those of them that the sweep chose. */
  varied: string[];
}

export interface SweepOptions {
  /** Sets of keys whose values are paired instead of crossed. */
  zip?: readonly (readonly string[])[];
  /** A group's options, for `glob`. */
  optionsOf(group: string): readonly string[] | undefined;
}

/** One swept override: its position among all of them, and its text at each step. */
interface Axis {
  position: number;
  key: string;
  texts: string[];
}

/** The points of a sweep in Hydra's order: the last key changes fastest. */
export function expandSweep(texts: readonly string[], { zip = [], optionsOf }: SweepOptions): Point[] {
  const axes: Axis[] = [];
  for (const [position, text] of texts.entries()) {
    try {
      const override = parseOverride(text);
      const key = override.head.replace(/^[+~]+/, "");
      const earlier = axes.find((axis) => axis.key === key);
      if (earlier) throw new UsageError(`this would undo the sweep ${texts[earlier.position]}. Give ${key} once`);
      if (!isSweep(override.value)) continue;
      const sources = valuesOf(override, override.value, optionsOf);
      axes.push({ position, key, texts: sources.map((source) => `${override.head}=${source}`) });
    } catch (error) {
      throw isRecipeError(error) ? new UsageError(`${text}: ${error.message}`) : error;
    }
  }

  const dimensions = pair(axes, zip);
  const sizes = dimensions.map(([first]) => first?.texts.length ?? 1);
  const count = sizes.reduce((product, size) => product * size, 1);
  if (count > MAX_POINTS) {
    const shape = `${count.toLocaleString("en")} points (${sizes.join(" x ")})`;
    throw new UsageError(`the sweep has ${shape}, over the limit of 100,000. Split it, or pair keys with --zip.`);
  }
  return Array.from({ length: count }, (_, index) => {
    const overrides = [...texts];
    let stride = count;
    for (const [dimension, size] of sizes.entries()) {
      stride /= size;
      const step = Math.floor(index / stride) % size;
      for (const axis of dimensions[dimension] ?? []) overrides[axis.position] = axis.texts[step] as string;
    }
    return { overrides, varied: axes.map((axis) => overrides[axis.position] as string) };
  });
}

/** The text of each value that a swept override can take. */
export function valuesOf(override: Override, sweep: Sweep, optionsOf: SweepOptions["optionsOf"]): string[] {
  if (override.action === "delete") throw new UsageError("a deletion cannot be swept");
  if (sweep.kind === "interval") {
    throw new UsageError(
      "interval() needs an optimizing sweeper. To have `recipe run` search it, add --trials N and --metric NAME. For a grid, use range() or a list",
    );
  }
  if (sweep.kind === "sweep") return sweep.options.map((option) => option.source);
  const options = optionsOf(override.key);
  if (!options) throw new UsageError(`glob() chooses among a group's options, and ${override.key} is not a group`);
  const matches = (name: string, patterns: string[]) => patterns.some((pattern) => wildcard(pattern).test(name));
  const chosen = options.filter((name) => matches(name, sweep.include) && !matches(name, sweep.exclude)).sort();
  if (chosen.length === 0) throw new UsageError(`no option matches. The group has ${options.join(", ")}`);
  return chosen.map(optionText);
}

/** Groups the axes that move together. A pair takes the place of its first member. */
function pair(axes: Axis[], zip: NonNullable<SweepOptions["zip"]>): Axis[][] {
  const swept = axes.map((axis) => axis.key);
  for (const [index, key] of zip.flat().entries()) {
    if (!swept.includes(key)) throw new UsageError(`--zip names ${key}, which is not swept. ${offer(key, swept)}`);
    if (zip.flat().indexOf(key) !== index) throw new UsageError(`--zip names ${key} twice.`);
  }
  if (zip.some((keys) => keys.length < 2)) throw new UsageError("--zip pairs two keys or more, as in --zip a,b.");
  const dimensions = axes.map((axis) => {
    const keys = zip.find((set) => set.includes(axis.key)) ?? [axis.key];
    const together = axes.filter((other) => keys.includes(other.key));
    if (together.some((other) => other.texts.length !== axis.texts.length)) {
      const counts = together.map((other) => `${other.key} has ${other.texts.length}`).join(", ");
      throw new UsageError(`--zip needs the same number of values for each key, but ${counts}.`);
    }
    return together;
  });
  return dimensions.filter((together, index) => together[0] === axes[index]);
}
