// Cases that the simulator once found, which are too rare for a few thousand schedules to be sure to meet.
import { expect, test } from "vitest";
import type { Observation } from "../../src/supervisor/protocol.ts";
import { judged, ON_SLURM, RUNNING, startedCore } from "./support.ts";

const ended = (code: number, evidence = {}): Observation[] => [
  { type: "worker-exited", exit: { code, rank: 0 } },
  { type: "workers-gone", allReported: true },
  { type: "gathered", evidence: { startStep: 0, ...evidence } },
];
const asked = (view = {}): Observation => ({ type: "asked", view: { ...RUNNING, ...view } });

test("an answer from before the scheduler's TERM does not make a preemption look like a cancel", () => {
  const observe = startedCore(ON_SLURM);
  expect(observe(...ended(143), { type: "signal", signal: "term" }, asked()).at(-1)).toEqual({ type: "ask" });
  expect(observe(asked({ interruption: "preempted", running: false, requeued: true }))).toMatchObject([
    { type: "judge", ending: { cause: "preempted" } },
  ]);
});

test("requests to requeue are spread over half a minute before they count as refused", () => {
  const observe = startedCore(ON_SLURM);
  const answer = asked({ interruption: "preempted" });
  let [action] = observe(...ended(75), answer, judged("failed", "preempted"), { type: "recorded" }).slice(-1);
  const requests: number[] = [];
  for (let seconds = 0; action?.type !== "record" && seconds < 100; ) {
    if (action?.type === "requeue") requests.push(seconds);
    if (!action) seconds++;
    [action] = observe(action ? answer : { type: "time", seconds: 1 });
  }
  expect(requests).toEqual([0, 1, 3, 7, 15, 31]);
  expect(action).toMatchObject({ ending: { next: undefined, message: expect.stringContaining("would not requeue") } });
});

test.each([
  ["a step that was reached but never saved", { code: 1, cause: "lost" }, "requeue"],
  ["a step that was saved", { code: 75, cause: "timeout" }, undefined],
])("at the time limit, progress is measured rightly against %s", (_, before, next) => {
  const observe = startedCore(ON_SLURM, [{ ...before, step: 900, next: "requeue" }]);
  observe({ type: "signal", signal: "warning" }, ...ended(75, { step: 800, endReason: "SIGUSR1" }), asked());
  expect(observe(judged("failed", "the job ran out of time"))[0].ending.next).toBe(next);
});

test("a stall does not turn a cancel into a forced one, which would undo finished work", () => {
  const observe = startedCore({ startTimeout: 30 });
  const request = { reason: "cancelled" as const, message: "", force: false };
  observe({ type: "time", seconds: 30 }, { type: "request", request });
  const { ending } = observe(...ended(0, { step: 3, endReason: "finished" })).at(-1);
  expect(ending).toMatchObject({ code: 0, cause: "exited", stop: undefined });
});

test("a supervisor that has been superseded does not keep its successor waiting for a callback", () => {
  const observe = startedCore({});
  observe(...ended(0), { type: "superseded" });
  expect(observe({ type: "time", seconds: 5 }, { type: "recorded" })).toMatchObject([
    { type: "record", replace: false },
    { type: "finish" },
  ]);
});
