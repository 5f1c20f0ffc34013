/** A curve as the page draws it. A null stands for values that are not finite, and breaks the line. */
export interface Points {
  steps: number[];
  values: (number | null)[];
  firstNonFinite?: number;
}

interface Bucket {
  low: Point | undefined;
  high: Point | undefined;
  nonFinite: Point | undefined;
}
type Point = readonly [step: number, value: number];

/** A metric over the steps, in bounded memory. Each stretch keeps its lowest and highest value, so no spike is lost. */
export class Curve {
  #buckets: Bucket[] = [];
  /** How many values make a stretch. */
  #width = 1;
  #count = 0;
  #first: Point | undefined;
  #last: Point | undefined;

  constructor(private readonly mostBuckets: number) {}

  add(step: number, value: number): void {
    const point: Point = [step, value];
    this.#first ??= point;
    this.#last = point;
    this.#put(Math.floor(this.#count++ / this.#width), point);
    if (this.#buckets.length <= this.mostBuckets) return;
    const narrow = this.#buckets;
    [this.#buckets, this.#width] = [[], this.#width * 2];
    for (const [index, bucket] of narrow.entries()) for (const kept of pointsIn(bucket)) this.#put(index >> 1, kept);
  }

  points(): Points {
    const ends = [this.#first, this.#last].filter((point) => point !== undefined);
    const kept = [...new Set([...ends, ...this.#buckets.flatMap(pointsIn)])].sort(([a], [b]) => a - b);
    return {
      steps: kept.map(([step]) => step),
      values: kept.map(([, value]) => (Number.isFinite(value) ? Number(value.toPrecision(7)) : null)),
      firstNonFinite: kept.find(([, value]) => !Number.isFinite(value))?.[0],
    };
  }

  #put(index: number, point: Point): void {
    const bucket = this.#buckets[index] ?? { low: undefined, high: undefined, nonFinite: undefined };
    this.#buckets[index] = bucket;
    const [, value] = point;
    if (!Number.isFinite(value)) {
      bucket.nonFinite ??= point;
      return;
    }
    if (!bucket.low || value < bucket.low[1]) bucket.low = point;
    if (!bucket.high || value > bucket.high[1]) bucket.high = point;
  }
}

function pointsIn({ low, high, nonFinite }: Bucket): Point[] {
  return [low, high, nonFinite].filter((point) => point !== undefined);
}
