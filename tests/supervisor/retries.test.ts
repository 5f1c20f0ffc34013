import { expect, test } from "vitest";
import { judged, ON_SLURM, RUNNING, startedCore } from "./support.ts";

const retried = (step, node?) => ({ code: 1, cause: "exited" as const, next: "retry" as const, step, node });

/** Crashes one attempt, and gives its record and what the supervisor does next. */
function crash({ policy = {}, earlier = [], exit = {}, evidence = {}, view = {}, seconds = 1 }) {
  const observe = startedCore({ ...ON_SLURM, maxRetries: 5, ...policy }, earlier);
  const asked = { type: "asked" as const, view: { ...RUNNING, ...view } };
  const { ending } = observe(
    { type: "time", seconds },
    { type: "worker-exited", exit: { code: 1, rank: 0, ...exit } },
    { type: "workers-gone", allReported: true },
    { type: "gathered", evidence: { startStep: 0, step: 10, ...evidence } },
    asked,
    judged("failed", "it crashed"),
  ).at(-1);
  return { next: ending.next, message: ending.outcome.message, action: observe({ type: "recorded" }, asked).at(-1) };
}

test.each([
  ["a crash", {}, []],
  ["a crash before the first step", { evidence: { step: 0 } }, []],
  ["a crash after a retry that got further", { earlier: [retried(0)] }, []],
  ["one allocation without progress", { earlier: [retried(10)], evidence: { startStep: 10 } }, []],
  ["a silent program's long run", { earlier: [retried(undefined)], evidence: { step: undefined }, seconds: 600 }, []],
  ["a first failure on each of two nodes", { earlier: [retried(5, "a")], exit: { node: "b" } }, []],
  ["a node's second failure", { earlier: [retried(5, "a")], exit: { node: "a" } }, ["a"]],
  ["the same without progress", { earlier: [retried(0, "a")], exit: { node: "a" }, evidence: { step: 0 } }, ["a"]],
  ["a later crash elsewhere", { earlier: [retried(1, "a"), retried(2, "a")], exit: { node: "b" } }, ["a"]],
  ["the last restart", { policy: { maxRestarts: 1 }, earlier: [{ ...retried(5), next: "restart" }] }, []],
])("max_retries asks for a new allocation after %s", (_, situation, exclude) => {
  expect(crash(situation)).toMatchObject({ next: "retry", action: { type: "requeue", revive: false, exclude } });
});

const NO_PROGRESS = " (not retried: two allocations in a row made no progress)";
const NO_USE = " (not retried: another allocation would not fix that)";

test.each([
  ["it is 0", { policy: { maxRetries: 0 } }, ""],
  ["it is used up", { policy: { maxRetries: 2 }, earlier: [retried(1), retried(2)] }, ""],
  ["a callback failed", { evidence: { failedCallback: "the loss is NaN" } }, ""],
  ["an assertion failed", { evidence: { failedAssertion: true } }, ""],
  ["the worker refused its config", { evidence: { refusedInput: true } }, NO_USE],
  ["the program refused its arguments", { exit: { code: 2 } }, NO_USE],
  ["the program was not found", { exit: { code: 127 } }, NO_USE],
  ["two allocations made no step", { earlier: [retried(0)], evidence: { step: 0 } }, NO_PROGRESS],
  ["the progress has stopped", { earlier: [retried(10), retried(10)], evidence: { startStep: 10 } }, NO_PROGRESS],
  ["a silent program twice ends soon", { earlier: [retried(undefined)], evidence: { step: undefined } }, NO_PROGRESS],
  [
    "excluding a node did not help",
    { earlier: [retried(0, "a"), retried(0, "a")], exit: { node: "b" }, evidence: { step: 0 } },
    NO_PROGRESS,
  ],
  ["requeues are off", { view: { canRequeue: false } }, " (not retried: the scheduler does not allow a requeue)"],
  [
    "the disk is full",
    { evidence: { diskFull: true } },
    ". The disk that holds the run is full: free some space, then resume it",
  ],
])("max_retries does nothing when %s", (_, situation, remark) => {
  const action = expect.objectContaining({ type: "finish" });
  expect(crash(situation)).toEqual({ next: undefined, message: `it crashed${remark}`, action });
});

test("restarts in the same allocation are used before any retry", () => {
  expect(crash({ policy: { maxRestarts: 1 } })).toMatchObject({ next: "restart", action: { type: "open" } });
});

test("without a scheduler, a retry is simply the next attempt", () => {
  expect(crash({ policy: { scheduler: undefined } })).toMatchObject({ next: "retry", action: { type: "open" } });
});
