import { join } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { BlockFile, Series, smoothed } from "../../../src/web/ui/data/series.ts";
import { folder } from "../../support/cli.ts";

const wavy = (step) => (step * 7919) % 1009;

function seriesOf(steps, valueAt) {
  const series = new Series(new BlockFile(join(folder(), "blocks")));
  for (let step = 1; step <= steps; step++) series.add(step, valueAt(step));
  return series;
}

test("a narrow range gives every true point in it, and one neighbour on each side", () => {
  const series = seriesOf(3000, wavy);
  const property = fc.property(fc.integer({ min: 1, max: 3000 }), fc.nat(600), (from, length) => {
    const to = Math.min(3000, from + length);
    const steps = Array.from({ length: to - from + 1 }, (_, index) => from + index);
    expect(series.within([from - 0.5, to + 0.5], 1024).points.steps).toEqual(
      [from - 1, ...steps, to + 1].filter((step) => step >= 1 && step <= 3000),
    );
    expect(series.within([from, to], 1024).points.values).toEqual(steps.map(wavy));
  });
  fc.assert(property, {
    seed: 3,
    examples: [
      [256, 1],
      [257, 255],
      [2816, 600],
    ],
  });
});

test("a wide range is thinned to true points, and keeps a spike, a NaN and both ends", () => {
  const valueAt = (step) => ({ 123457: 5000, 200001: Number.NaN })[step] ?? wavy(step);
  const { steps, values, firstNonFinite } = seriesOf(300_000, valueAt).within([1000, 299_000], 64).points;
  expect(steps.length).toBeLessThan(200);
  expect([steps[0], steps.at(-1), firstNonFinite]).toEqual([1000, 299_000, 200_001]);
  expect(steps).toContain(123_457);
  expect(values).toEqual(steps.map((step) => (step === 200_001 ? null : valueAt(step))));
});

test("smoothing averages all the points, and not the extremes that are drawn", () => {
  const { means } = seriesOf(100_000, (step) => (step % 16 === 0 ? 17 : 1)).within([0, Infinity], 64);
  expect(means.steps.length).toBeGreaterThan(30);
  expect(new Set(smoothed(means, 0.9).values)).toEqual(new Set([2]));
  expect(smoothed({ steps: [1, 2], values: [4, 1] }, 0.5).values).toEqual([4, 2]);
});
