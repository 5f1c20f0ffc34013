import { expect, test } from "vitest";
import { Baseline } from "../../src/rehearse/baseline.ts";
import { scheduleFor } from "../../src/rehearse/schedule.ts";
import { judge } from "../../src/rehearse/verdict.ts";

const range = (from, to) => Array.from({ length: to - from + 1 }, (_, index) => from + index);
const steps = (from, to, change = (_) => ({})) =>
  range(from, to).map((step) => ({
    step,
    loss: 4 * 0.85 ** step,
    lr: 0.01 * Math.cos(step / 10),
    batch: null,
    generators: {},
    ...change(step),
  }));
const attempt = (reported, more = {}) => ({ steps: reported, saved: [], validated: [], ...more });
const schedule = { preempt: 5, kill: 9, end: 12 };
const status = { state: "failed", message: "" };
const exact = new Baseline(steps(1, 12), [steps(1, 12)]);

/** The verdict on a run that was preempted at step 5, and killed at step 9 after saving step 8. */
const verdictOn = (baseline, change) =>
  judge(baseline, schedule, {
    status,
    attempts: [
      attempt(steps(1, 5), { saved: [5] }),
      attempt(steps(6, 9, change), { saved: [8], killedFor: "kill" }),
      attempt(steps(9, 12, change), { killedFor: "end" }),
    ],
  });
const partsOf = (verdict) => verdict.difference.suspects.map(({ part }) => part);

function gaussian(seed) {
  const uniform = () => {
    seed = (seed * 48271) % 2147483647;
    return seed / 2147483647;
  };
  return () => Math.sqrt(-2 * Math.log(uniform())) * Math.cos(2 * Math.PI * uniform());
}

const noises = {
  "is added to each loss": (draw, size) => (step) => ({ loss: 4 * 0.85 ** step + size * draw() }),
  "scales with each loss": (draw, size) => (step) => ({ loss: 4 * 0.85 ** step * (1 + size * draw()) }),
  "builds up": (draw, size) => {
    let drift = 0;
    return (step) => {
      drift += (size * draw()) / 4;
      return { loss: 4 * 0.85 ** step * (1 + drift) };
    };
  },
};

test.each(Object.keys(noises))("a correct run passes every time with slight noise that %s", (kind) => {
  const draw = gaussian(7);
  for (const size of [1e-7, 1e-5, 1e-3]) {
    const results = range(1, 200).map(() => {
      const [first, second, third] = range(1, 3).map(() => noises[kind](draw, size));
      const baseline = new Baseline(steps(1, 12, first), [steps(1, 12, second), steps(1, 5, third)]);
      return baseline.defect() ?? verdictOn(baseline, third).result;
    });
    expect(new Set(results), `noise of ${size}`).toEqual(new Set(["passed"]));
  }
});

test("slight noise does not hide a lost optimizer, and large noise is refused", () => {
  const noisy = (size) => {
    const noise = noises["scales with each loss"](gaussian(3), size);
    return new Baseline(steps(1, 12, noise), [steps(1, 12, noise)]);
  };
  const slower = (step) => ({ loss: 4 * 0.85 ** step * (step > 6 ? 1.02 : 1) });
  expect(partsOf(verdictOn(noisy(1e-4), slower))).toEqual(["the optimizer's state"]);
  expect(noisy(0.05).defect()).toMatch(/^the noise is too large to tell/);
});

test("dropout from an unseeded generator is inconclusive, however little it changes the loss", () => {
  const run = (seed) =>
    steps(1, 12, (step) => ({
      loss: 4 * 0.85 ** step + seed * 1e-5,
      generators: { "PyTorch's generator": [seed * 100 + step] },
    }));
  expect(new Baseline(run(1), [run(2)]).defect()).toContain("It draws from PyTorch's generator without a seed.");
});

test.each([
  [() => ({ loss: 1 }), "the loss never changes"],
  [(step) => (step === 7 ? { loss: Number.NaN } : {}), "the loss is NaN at step 7"],
  [(step) => (step % 10 ? { loss: undefined } : {}), "reported a loss at 1 step of 12"],
])("unbroken runs that can show nothing are refused (%#)", (change, message) => {
  expect(new Baseline(steps(1, 12, change), []).defect()).toContain(message);
});

const lrOf = (step) => 0.01 * Math.cos(step / 10);
const offFrom = (first) => (step) => (step >= first ? { loss: 4.1 * 0.85 ** step } : {});

test.each([
  ["the weights start again", (step) => ({ loss: 4.05 * 0.85 ** (step - 5) }), ["the model's weights"]],
  ["only the rate starts again", (step) => ({ lr: lrOf(step - 5) }), ["the learning-rate scheduler"]],
  [
    "the first rate is right",
    (step) => ({ ...offFrom(8)(step), lr: lrOf(Math.min(step, 6)) }),
    ["the learning-rate scheduler"],
  ],
  [
    "one rate is a new optimizer's",
    (step) => ({ ...offFrom(7)(step), lr: lrOf(step === 6 ? 1 : step) }),
    ["the optimizer's state"],
  ],
  [
    "data and rate are both wrong",
    (step) => ({ ...offFrom(6)(step), lr: lrOf(step - 5) }),
    ["the data position", "the learning-rate scheduler"],
  ],
  ["the next epoch differs", offFrom(9), ["the data position"]],
])("the diagnosis when %s", (_, change, parts) => {
  expect(partsOf(verdictOn(exact, change))).toEqual(parts);
});

test("checksums show that both the batch and a generator were lost", () => {
  const seen = (step) => ({ batch: step, generators: { "PyTorch's generator": [step], idle: [0] } });
  const baseline = new Baseline(steps(1, 12, seen), [steps(1, 12, seen)]);
  const { suspects } = verdictOn(baseline, (step) => ({ ...offFrom(6)(step), ...seen(step - 5) })).difference;
  expect(suspects).toEqual([
    { part: "the data position", reason: "At step 6 the loader gave the batch of step 1." },
    { part: "the random state", reason: expect.stringContaining("draws from PyTorch's generator, whose") },
  ]);
});

test("a fault of the regular checkpoint alone is placed after the kill", () => {
  expect(verdictOn(exact, offFrom(10)).message).toBe(
    "the loss first differs at step 10, after the kill -9 at step 9 and a resume from step 8.",
  );
});

test("a run that starts over each time repeats the losses, and still does not pass", () => {
  const attempts = [
    attempt(steps(1, 5)),
    attempt(steps(1, 9), { killedFor: "kill" }),
    attempt(steps(1, 12), { killedFor: "end" }),
  ];
  expect(judge(exact, schedule, { attempts, status })).toMatchObject({
    result: "inconclusive",
    message: expect.stringMatching(/^no checkpoint was resumed\. The program reported none/),
  });
  attempts[1] = attempt(steps(6, 9), { killedFor: "kill" });
  expect(judge(exact, schedule, { attempts, status }).result).toBe("failed");
});

test("a program that takes the preemption for its end fails, and one that stops is resumed", () => {
  const attempts = [attempt(steps(1, 5))];
  expect(judge(exact, schedule, { attempts, status: { state: "succeeded" } }).message).toContain(
    "for the end of its work",
  );
  expect(judge(exact, schedule, { attempts, status: { state: "stopped" } })).toBeUndefined();
});

test.each([
  [steps(1, 12), {}, [5, 9, 12]],
  [steps(1, 12), { saved: [5, 10], validated: [4] }, [6, 10, 12]],
  [steps(1, 12), { saved: [3, 6, 9, 12] }, [5, 10, 12]],
  [steps(1, 12), { saved: range(1, 12) }, [5, 10, 12]],
  [steps(1, 4), {}, [1, 3, 4]],
  [steps(1001, 1012), {}, [1005, 1009, 1012]],
])(
  "the preemption avoids the ends of epochs, and the kill follows a regular checkpoint (%#)",
  (reported, more, expected) => {
    expect(Object.values(scheduleFor(attempt(reported, more)))).toEqual(expected);
  },
);
