import { appendFileSync, existsSync, mkdirSync, rmSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { command, compile, defineCallback, defineRecipe, z } from "recipe-run";
import { expect, test } from "vitest";
import { localHost } from "../../src/base/local-host.ts";
import { eventsOf } from "../../src/runs/events/history.ts";
import { Monitor } from "../../src/runs/judging/monitor.ts";
import { RunFolder } from "../../src/runs/store/folder.ts";
import { folder } from "../support/cli.ts";

const start = (step) => ({ type: "train_start", step });
const steps = (from, to, loss = 1) =>
  Array.from({ length: to - from + 1 }, (_, n) => ({ type: "step", step: from + n, loss }));
const end = (step, reason = "finished") => ({ type: "train_end", step, reason });
const error = (rank, time, message) => ({ type: "error", rank, time, message });

function watched(hooks = {}) {
  const callback = defineCallback("probe", z.object({}), hooks)();
  const plan = compile(defineRecipe({ task: command(["true"]), config: {}, callbacks: [callback] }));
  const run = new RunFolder(folder({ "run.json": "{}" }), { id: "test" });
  run.addAttempt(0, plan, {});
  const monitor = new Monitor(run, { live: [callback] });
  return {
    run,
    monitor,
    resume: () => run.addAttempt(run.latestAttempt() + 1, plan, {}),
    async write(events, rank = 0) {
      const file = run.eventsFile(run.latestAttempt(), rank);
      mkdirSync(dirname(file), { recursive: true });
      appendFileSync(
        file,
        typeof events === "string"
          ? events
          : events.map((event) => `${JSON.stringify({ time: 0, ...event })}\n`).join(""),
      );
      await monitor.advance();
    },
    ended: (exit = {}) =>
      monitor.judge({ code: 0, cause: "exited", ...exit }, async () => ({
        host: localHost,
        dir: run.dir,
      })),
  };
}

test("a step that a later attempt does again supersedes the earlier one, verdict and all", async () => {
  const { run, monitor, write, resume, ended } = watched(() => {
    const seen = [];
    return {
      onStep: ({ event, fail }) => (event.loss > 5 ? fail("spike") : void seen.push(event.step)),
      onRunEnd: () => seen.join(),
    };
  });
  await write([start(0), ...steps(1, 2), ...steps(3, 4, 9)]);
  expect(monitor.failedCallback).toBe("probe: spike");

  resume();
  await write([]);
  expect(monitor.failedCallback).toBeUndefined();
  await write([start(2), ...steps(3, 5), end(5)]);
  expect(await ended()).toMatchObject({
    state: "succeeded",
    step: 5,
    checks: [{ result: "passed", message: "1,2,3,4,5" }],
  });
  expect([...eventsOf(run)].filter(({ type }) => type === "step").map(({ loss }) => loss)).toEqual([1, 1, 1, 1, 1]);
});

test("a failure before the checkpoint stands after a resume", async () => {
  const { monitor, write, resume } = watched({
    onStep: ({ event, fail }) => (event.loss > 5 ? fail("spike") : undefined),
  });
  await write([start(0), ...steps(1, 1, 9), ...steps(2, 3)]);
  resume();
  await write([start(3)]);
  expect(monitor.failedCallback).toBe("probe: spike");
});

test("a callback whose event never came fails, unless that hook is optional", async () => {
  for (const [optional, state] of [
    [[], "failed"],
    [["onValidation"], "succeeded"],
  ]) {
    const { write, ended } = watched({ onStep() {}, onValidation() {}, optional });
    await write([start(0), ...steps(1, 1), end(1)]);
    expect((await ended()).state).toBe(state);
  }
});

test("an async hook is awaited, and its rejection is a failure", async () => {
  const { write, ended } = watched({ onStep: () => Promise.reject(new Error("later")) });
  await write(steps(1, 1));
  expect((await ended()).message).toBe("probe: threw in onStep at step 1: later");
});

test("a line split anywhere is read once it is whole, and only an unterminated last line is torn", async () => {
  const { write, ended } = watched();
  await write('{"type":"step","time":0,');
  await write('"step":7}\n{"type":"from_the_future","time":0}\n{"type":"st');
  expect(await ended()).toMatchObject({ state: "succeeded", step: 7, warnings: [expect.stringContaining("torn")] });
  await write("\n");
  expect(await ended()).toMatchObject({
    state: "failed",
    message: expect.stringContaining("rank-0.jsonl:3 is not an event"),
  });
});

test.each([
  ["finished", [end(2)], {}, undefined, "succeeded"],
  ["a crash after its last event", [end(2)], { code: 1 }, undefined, "failed"],
  ["a planned stop", [end(2, "stop_on_step")], {}, undefined, "stopped"],
  ["a stop on a signal", [end(2, "SIGTERM")], { code: 75 }, undefined, "stopped"],
  ["a signal that ends in exit 0", [end(2, "SIGTERM")], {}, undefined, "stopped"],
  ["a program's own exit 75", [], { code: 75 }, undefined, "failed"],
  ["a time-out with exit 0", [end(2)], { cause: "timeout" }, undefined, "failed"],
  ["a cancellation with exit 0", [end(2)], {}, "cancelled", "cancelled"],
  ["a stall that it outran", [end(2)], {}, "stalled", "succeeded"],
  ["a stall after its last event", [end(2)], { code: 137 }, "stalled", "failed"],
  ["an interrupt that a silent program obeyed", [], {}, "interrupted", "stopped"],
  ["an interrupt that killed it", [], { code: 143 }, "interrupted", "cancelled"],
  ["an interrupt whose save failed", [error(0, 0, "OSError: full")], { code: 1 }, "interrupted", "failed"],
])("%s is judged for what it is", async (_, events, exit, reason, state) => {
  const { run, write, ended } = watched();
  await write([...steps(1, 2), ...events]);
  if (reason) run.requestStop(0, { reason });
  expect((await ended(exit)).state).toBe(state);
});

test("a run that outran the kill for a failed callback is still judged to its end", async () => {
  for (const [code, result] of [
    [0, "passed"],
    [137, "skipped"],
  ]) {
    const { run, write, ended } = watched({ onRunEnd: () => "fine" });
    await write([...steps(1, 2), end(2)]);
    run.requestStop(0, { reason: "callback", message: "other: no" });
    expect(await ended({ code })).toMatchObject({ state: "failed", message: "other: no", checks: [{ result }] });
  }
});

test("a failed assertion of a program without steps does not outlive its attempt", async () => {
  const { write, resume, ended } = watched();
  await write([{ type: "check", name: "input", ok: false }]);
  expect((await ended()).state).toBe("failed");
  resume();
  await write([{ type: "result", value: 0.9 }]);
  expect(await ended()).toMatchObject({ state: "succeeded", metrics: { result: 0.9 } });
});

const failedCheck = { type: "check", name: "mine", ok: false };
const saved = (step) => ({ type: "checkpoint", step, name: String(step) });

test.each([
  ["after its step's save", [...steps(1, 4), saved(4), failedCheck], 4],
  ["after a late report of an older save", [...steps(1, 4), saved(2), failedCheck], 4],
  ["in a program that reports only its saves", [saved(4), failedCheck], 4],
  ["and is caught", [...steps(1, 3), failedCheck, ...steps(4, 6)], 3],
  ["before any step, and is caught", [failedCheck, ...steps(1, 6)], 1],
  ["before any step", [failedCheck], undefined],
])("a check that fails %s is placed among the steps", async (_, events, step) => {
  const { write, ended } = watched();
  await write([start(0), ...events]);
  expect((await ended({ code: 1 })).failed_at_step).toBe(step);
});

test("another rank's failed check belongs to rank 0's last step", async () => {
  const { write, ended } = watched();
  await write(steps(1, 4));
  await write([failedCheck], 1);
  expect((await ended({ code: 1 })).failed_at_step).toBe(4);
});

test.each([
  [2, "succeeded", undefined],
  [4, "succeeded", undefined],
  [5, "failed", 4],
])("after a check failed at step 4, a run that resumes from step %i has %s", async (from, state, step) => {
  const { monitor, write, resume, ended } = watched();
  await write([start(0), ...steps(1, 4), failedCheck, saved(5)]);
  expect(monitor.hasFailedAssertion).toBe(true);
  resume();
  await write([]);
  expect(monitor.hasFailedAssertion).toBe(false);
  await write([start(from), ...steps(from + 1, 6), end(6)]);
  const status = await ended();
  expect([status.state, status.failed_at_step]).toEqual([state, step]);
});

test("a check that fails as an attempt starts neither sends the run back nor outlives that attempt", async () => {
  const { write, resume, ended } = watched();
  await write([start(0), ...steps(1, 4), saved(4)]);
  resume();
  await write([failedCheck]);
  expect((await ended({ code: 1 })).failed_at_step).toBeUndefined();
  resume();
  await write([start(4), ...steps(5, 6), end(6)]);
  expect((await ended()).state).toBe("succeeded");
});

test.each([
  [[], 1],
  [[end(2)], 1],
  [[end(3)], 0],
  [[end(2, "stop_on_step")], 0],
  [[end(2, "SIGTERM")], 0],
])("only an unasked end before max_steps is warned of: %j", async (events, count) => {
  const { write, ended } = watched();
  await write([{ ...start(0), max_steps: 3 }, ...steps(1, 2), ...events]);
  const warning = expect.stringMatching(/ended at step 2, before the max_steps of 3.*stepCounts\(\)/);
  expect((await ended()).warnings).toEqual(Array(count).fill(warning));
});

test("a resume that began its data again is still warned of after the next one", async () => {
  const { write, resume, ended } = watched();
  await write([start(0), ...steps(1, 2)]);
  resume();
  await write([{ ...start(2), restarts_data: true }, ...steps(3, 4)]);
  resume();
  await write([start(4), ...steps(5, 6), end(6)]);
  expect((await ended()).warnings).toEqual([expect.stringContaining("from step 2 began its epoch's data again")]);
});

test.each(["", '{"type": "tra', "\0\0\0\n", '\0\n{"type": "step", "time": 0, "step": 7}\n'])(
  "a failure that a resume went back before stays superseded when that attempt's events become %j",
  async (damage) => {
    const { run, write, resume } = watched({ onStep: ({ event, fail }) => event.loss > 5 && fail("spike") });
    await write([start(0), ...steps(1, 2), ...steps(3, 3, 9)]);
    resume();
    const announced = { step: 2, checkpoint: "2", rewinds: [{ attempt: 1, step: 2 }] };
    writeFileSync(run.attemptPath(1, "resume.json"), JSON.stringify(announced));
    await write(damage);
    resume();
    await write([start(6), ...steps(7, 8)]);
    expect([...eventsOf(run)].filter(({ type }) => type === "step").map(({ step }) => step)).toEqual([1, 2, 7, 8]);
  },
);

test("a resume that finds its run cleaned leaves no folder behind", () => {
  const { run, resume } = watched();
  rmSync(run.dir, { recursive: true });
  expect(resume).toThrow("was not resumed, because `recipe clean` is removing its files");
  expect(existsSync(run.dir)).toBe(false);
});

test("an attempt that no supervisor judged keeps the failure that its resume saw", async () => {
  const { run, write, resume, ended } = watched();
  await write([...steps(1, 2), end(2)]);
  appendFileSync(run.attemptPath(0, "exit.json"), JSON.stringify({ code: 0, time: 0 }));
  resume();
  const record = { step: 0, checkpoint: null, rewinds: [], failure: "probe: spike" };
  appendFileSync(run.attemptPath(1, "resume.json"), JSON.stringify(record));
  await write([start(0), ...steps(1, 2), end(2)]);
  expect((await ended()).earlier_attempts).toEqual([{ attempt: 0, message: "probe: spike" }]);
});

test("the first real exception is blamed, and not the lost connections that follow it", async () => {
  const { write, ended } = watched();
  await write([error(0, 1, "RuntimeError: Connection closed by peer")]);
  expect((await ended({ code: 137, rank: 2 })).message).toContain("rank 2 was killed by SIGKILL");
  await write([error(1, 2, "KeyError: 'x'")], 1);
  expect((await ended({ code: 1, rank: 0 })).message).toBe("rank 1 failed: KeyError: 'x'");
});
