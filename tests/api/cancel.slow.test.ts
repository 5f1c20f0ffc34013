import { rmSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { cancelRuns } from "../../src/api/cancel.ts";
import { RunFolder } from "../../src/runs/store/folder.ts";
import { recipe } from "../support/cli.ts";
import { loopProject } from "../support/runs.ts";

/** A real run's folder without its end, and a launcher that answers each poll with the next of `jobs`. */
async function scripted(jobs) {
  const dir = loopProject();
  await recipe(dir, ["run", "loop", "--run-dir", "r"]);
  const run = new RunFolder(join(dir, "r"));
  for (const file of [run.path("status.json"), run.attemptPath(0, "exit.json")]) rmSync(file, { force: true });
  const [stops, notices] = [[], []];
  const launcher = {
    pollMilliseconds: 1,
    poll: async () => [(jobs.length > 1 ? jobs.shift() : jobs[0])(run)],
    async stop(_, request) {
      stops.push({ attempt: run.latestAttempt(), force: request.force });
      run.requestStop(run.latestAttempt(), request);
    },
  };
  const dialog = { notice: (notice) => notices.push(notice), progress() {} };
  return { session: { runs: [run], launcher, access: {}, dialog }, stops, notices };
}

const running = (detail) => () => ({ phase: "running", detail });
const ended = () => ({ phase: "ended", exit: { code: 1, time: 0, cause: "cancelled" } });

test("a restart that slips in is stopped too, and each new reason for the wait is shown once", async () => {
  const restarted = (run) => {
    run.addAttempt(1, run.plan(), { allowChanges: false });
    return { phase: "running" };
  };
  // Nothing is said in the first seconds.
  const later = () => {
    vi.advanceTimersByTime(5000);
    return running("asleep")();
  };
  vi.useFakeTimers({ toFake: ["performance"] });
  onTestFinished(() => vi.useRealTimers());
  const { session, stops, notices } = await scripted([
    running(),
    restarted,
    running("saving"),
    later,
    running("asleep"),
    ended,
  ]);
  expect(await cancelRuns(session, {})).toMatchObject([{ state: "cancelled" }]);
  expect(stops.map(({ attempt }) => attempt)).toEqual([0, 1]);
  expect(notices).toEqual([`${session.runs[0].id} is still running: asleep`]);
});

test("a run in an unknown state is told to stop only with force", async () => {
  const { session, stops } = await scripted([() => ({ phase: "unknown", detail: "no news" })]);
  await expect(cancelRuns(session, {})).rejects.toThrow("its state is unknown: no news. Add --force");
  expect(stops).toEqual([]);
  expect(await cancelRuns(session, { force: true })).toMatchObject([{ state: "unknown" }]);
  expect(stops).toEqual([{ attempt: 0, force: true }]);
});
