import fc from "fast-check";
import { expect, test } from "vitest";
import { Curve } from "../../src/web/parts/curve.ts";
import { chartsOf } from "../../src/web/report/charts.ts";

function thin(values, buckets) {
  const curve = new Curve(buckets);
  for (const [step, value] of values.entries()) curve.add(step, value);
  return curve.points();
}

test("thinning keeps true points, the ends, both extremes and the first value that is not finite", () => {
  const value = fc.oneof({ arbitrary: fc.integer({ min: -999, max: 999 }), weight: 99 }, fc.constant(Number.NaN));
  const property = fc.property(fc.array(value, { minLength: 1, maxLength: 300, size: "max" }), (all) => {
    const { steps, values, firstNonFinite } = thin(all, 8);
    const finite = (numbers) => numbers.filter(Number.isFinite);
    expect(steps.length).toBeLessThanOrEqual(3 * 8 + 2);
    expect([steps[0], steps.at(-1)]).toEqual([0, all.length - 1]);
    expect(values).toEqual(steps.map((step) => (Number.isNaN(all[step]) ? null : all[step])));
    expect(Math.max(...finite(values))).toBe(Math.max(...finite(all)));
    expect(Math.min(...finite(values))).toBe(Math.min(...finite(all)));
    expect(firstNonFinite ?? -1).toBe(all.findIndex(Number.isNaN));
  });
  fc.assert(property, { seed: 8 });
});

test("a spike of one step survives among a million, though the curve is far higher elsewhere", () => {
  const losses = Array.from({ length: 1e6 }, (_, step) => 10 - step / 1e5 + (step === 876_543 ? 0.1 : 0));
  expect(thin(losses, 2048).steps).toContain(876_543);
});

test("a run that counts no tokens gets its throughput from the clock, less the wait between attempts", () => {
  const step = (number, time) => ({ type: "step", step: number, time, metrics: { note: "text" } });
  const events = [step(10, 0), step(20, 2), { type: "train_start" }, step(30, 500), step(40, 501)];
  expect(chartsOf([events]).charts).toEqual([
    { title: "Throughput (steps/s)", lines: [{ run: 0, steps: [20, 40], values: [5, 10] }] },
  ]);
});
