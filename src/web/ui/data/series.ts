import { appendFileSync } from "node:fs";
import { readRange } from "../../../base/local-host.ts";
import { writingScratch } from "../../../base/scratch.ts";
import type { StepRange } from "../../parts/chart.ts";
import { Curve, type Points } from "../../parts/curve.ts";

const BLOCK_POINTS = 256;
const BLOCK_BYTES = BLOCK_POINTS * 2 * Float64Array.BYTES_PER_ELEMENT;

/** Consecutive points. `outline` has the steps and values of the first, the last, the extremes and a gap, in turn. */
interface Stretch {
  outline: number[];
  /** Of the finite points. */
  count: number;
  stepSum: number;
  valueSum: number;
}

/** A temporary file that holds the full blocks of all of one run's series. */
export class BlockFile {
  #blocks = 0;

  constructor(readonly path: string) {}

  /** Gives the block's number. */
  append(block: Float64Array): number {
    writingScratch(() => appendFileSync(this.path, Buffer.from(block.buffer)));
    return this.#blocks++;
  }

  read(number: number): Float64Array {
    const block = new Float64Array(BLOCK_POINTS * 2);
    readRange({ path: this.path, offset: number * BLOCK_BYTES, length: BLOCK_BYTES })?.copy(Buffer.from(block.buffer));
    return block;
  }
}

/** Every point of one metric. Memory holds only an outline of each full block, and a close look reads the blocks back. */
export class Series {
  readonly #blocks: (Stretch & { number: number })[] = [];
  /** Steps and values in turn, which do not fill a block yet. */
  #newest: number[] = [];

  constructor(private readonly file: BlockFile) {}

  add(step: number, value: number): void {
    if (this.#newest.push(step, value) < BLOCK_POINTS * 2) return;
    this.#blocks.push({ ...stretchOf(this.#newest), number: this.file.append(Float64Array.from(this.#newest)) });
    this.#newest = [];
  }

  /**
   * The points in a range of steps and their neighbour on each side, thinned to about `buckets` stretches. `means` has the
   * mean of all the points of each stretch.
   */
  within([from, to]: StepRange, buckets: number): { points: Points; means: Points } {
    const isNear = (before: number | undefined, after: number | undefined): boolean =>
      (after ?? Infinity) > from && (before ?? -Infinity) < to;
    const blocks = this.#blocks.filter((_, index, all) =>
      isNear(all[index - 1]?.outline.at(-2), all[index + 1]?.outline[0] ?? this.#newest[0]),
    );
    const newest = isNear(this.#blocks.at(-1)?.outline.at(-2), undefined) ? this.#newest : [];
    const curve = new Curve(buckets);
    const means = new Means(Math.ceil((blocks.length * BLOCK_POINTS + newest.length / 2) / buckets));
    const addPoints = (pairs: ArrayLike<number>): void => {
      for (let at = 0; at < pairs.length; at += 2) {
        if (!isNear(pairs[at - 2], pairs[at + 2])) continue;
        const [step, value] = [pairs[at] as number, pairs[at + 1] as number];
        curve.add(step, value);
        if (Number.isFinite(value)) means.add(1, step, value);
      }
    };
    for (const [index, { outline, number, count, stepSum, valueSum }] of blocks.entries()) {
      // The blocks at the ends reach beyond the range, so their outlines would not do.
      if (blocks.length < buckets / 2 || index === 0 || index === blocks.length - 1) {
        addPoints(this.file.read(number));
        continue;
      }
      for (let at = 0; at < outline.length; at += 2) curve.add(outline[at] as number, outline[at + 1] as number);
      means.add(count, stepSum, valueSum);
    }
    addPoints(newest);
    return { points: curve.points(), means: means.points() };
  }
}

function stretchOf(pairs: readonly number[]): Stretch {
  const curve = new Curve(1);
  const stretch = { count: 0, stepSum: 0, valueSum: 0 };
  for (let at = 0; at < pairs.length; at += 2) {
    const [step, value] = [pairs[at] as number, pairs[at + 1] as number];
    curve.add(step, value);
    if (!Number.isFinite(value)) continue;
    stretch.count++;
    stretch.stepSum += step;
    stretch.valueSum += value;
  }
  const { steps, values } = curve.points();
  return { ...stretch, outline: steps.flatMap((step, index) => [step, values[index] ?? Number.NaN]) };
}

/** The mean of every `width` points. */
class Means {
  readonly #sums: { count: number; step: number; value: number }[] = [];

  constructor(private readonly width: number) {}

  add(count: number, step: number, value: number): void {
    const last = this.#sums.at(-1);
    if (count === 0) return;
    if (!last || last.count >= this.width) {
      this.#sums.push({ count, step, value });
      return;
    }
    last.count += count;
    last.step += step;
    last.value += value;
  }

  points(): Points {
    return {
      steps: this.#sums.map(({ count, step }) => Math.round(step / count)),
      values: this.#sums.map(({ count, value }) => value / count),
    };
  }
}

/** An exponential moving average that does not lean towards zero at its start, as TensorBoard's. */
export function smoothed({ steps, values }: Points, weight: number): Points {
  let [sum, total] = [0, 0];
  const averages = values.map((value) => {
    [sum, total] = [sum * weight + Number(value), total * weight + 1];
    return Number((sum / total).toPrecision(7));
  });
  return { steps, values: averages };
}
