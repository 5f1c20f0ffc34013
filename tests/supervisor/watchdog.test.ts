import { expect, test } from "vitest";
import { startedCore } from "./support.ts";

const START = [["train_start", 0]];
const steps = (count, pause = 1) => Array.from({ length: count }, () => ["step", pause]);
const SAVE = [["checkpoint", 1]];
const LEARNED = [...START, ...steps(10), ...SAVE];
const STALLED = { code: 137, cause: "exited", next: "restart", stop: { reason: "stalled", message: "", force: true } };

/** Plays events, each as its type and the pause before it. Then it gives the silence that ends the run, and the reason. */
function silenceAllowed(policy, events, { earlier = [], earlierEvents = [], reading = false } = {}) {
  const observe = startedCore(policy, earlier);
  let [time, step] = [0, 0];
  const event = (type, pause, attempt) => {
    time += pause;
    step += Number(type === "step");
    return { type: "event" as const, event: { type, time, step }, attempt };
  };
  for (const [type, pause] of earlierEvents) observe(event(type, pause, "earlier"));
  for (const [type, pause] of events) {
    expect(observe({ type: "time", seconds: pause }, event(type, pause, "this"))).toEqual([]);
  }
  for (let seconds = 10; seconds <= 20_000; seconds += 10) {
    const [action] = observe({ type: "time", seconds: 10, reading });
    if (action?.type === "note-stop") return { seconds, message: action.request.message };
  }
  return undefined;
}

test.each([
  ["before the first step", START, 1800],
  ["after too few steps", [...START, ...steps(9), ...SAVE], 1800],
  ["before the first save", [...START, ...steps(50)], 1800],
  ["after quick steps and a save", LEARNED, 60],
  ["after slow steps", [...START, ...steps(10, 20), ...SAVE], 200],
  ["after a slow save", [...START, ...steps(10), ["checkpoint", 45]], 450],
  ["after a slow validation", [...LEARNED, ["validation", 50]], 500],
  ["after a first step that had to compile", [...START, ["step", 900], ...steps(9), ...SAVE], 60],
  ["after very slow steps, before a save", [...START, ...steps(3, 300)], 3000],
  ["after the training has ended", [...LEARNED, ["train_end", 1]], 1800],
  ["before the training begins", [], undefined],
])("stall_timeout=auto allows the right silence %s", (_, events, seconds) => {
  expect(silenceAllowed({ stallTimeout: "auto" }, events)?.seconds).toBe(seconds);
});

test.each([
  ["learns from earlier attempts", { earlierEvents: [...START, ...steps(10, 20), ...SAVE] }, steps(1), 200],
  ["still lets a later attempt compile", { earlierEvents: LEARNED }, [], 1800],
  ["allows four times as long after a stall", { earlier: [STALLED] }, [...steps(10), ...SAVE], 240],
  ["does not count time spent on reading events", { reading: true }, [], undefined],
])("stall_timeout=auto %s", (_, history, events, seconds) => {
  const allowed = silenceAllowed({ stallTimeout: "auto" }, [["train_start", 500], ...events], history);
  expect(allowed?.seconds).toBe(seconds);
});

test.each([
  [{ startTimeout: 90 }, [], "nothing was reported in the first 90 s (launcher.start_timeout)"],
  [{ startTimeout: 90, stallTimeout: 20 }, [], "nothing was reported in the first 90 s (launcher.start_timeout)"],
  [{ startTimeout: 90 }, [["train_start", 89]], undefined],
  [{ startTimeout: 90 }, [["check", 5]], undefined],
  [{ stallTimeout: 20 }, [], undefined],
  [{ stallTimeout: 20 }, LEARNED, "nothing was reported for 20 s after step 10 (launcher.stall_timeout)"],
  [{ stallTimeout: "auto" }, LEARNED, "nothing was reported for 60 s after step 10 (launcher.stall_timeout=auto)"],
  [{}, LEARNED, undefined],
])("with %j, the silence in case %# gives its reason, if it ends the run", (policy, events, reason) => {
  const seconds = Number(/(\d+) s/.exec(reason)?.[1]);
  expect(silenceAllowed(policy, events)).toEqual(reason && { seconds, message: `stalled: ${reason}` });
});

test("start_timeout is not met by an earlier attempt's events", () => {
  expect(silenceAllowed({ startTimeout: 90 }, [], { earlierEvents: LEARNED })?.seconds).toBe(90);
});

test("a stalled run prints its stacks before it is killed", () => {
  const observe = startedCore({ startTimeout: 90 });
  expect(observe({ type: "time", seconds: 90 }).at(-1)).toEqual({ type: "signal", signal: "dump" });
  expect(observe({ type: "time", seconds: 1 })).toEqual([{ type: "signal", signal: "kill" }]);
});
