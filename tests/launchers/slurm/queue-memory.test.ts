import { expect, test } from "vitest";
import { QueueMemory } from "../../../launchers/slurm/queue-memory.ts";

/** The seconds at which a follower that polls every second asks Slurm, given what the job's files say at each. */
function questions(filesAt, seconds) {
  const memory = new QueueMemory();
  return Array.from({ length: seconds }, (_, second) => second).filter((second) => {
    const isDue = memory.isDue(["job"], second * 1000);
    memory.noteFiles([{ key: "job", attempt: 0, isBegun: false, isLeaving: false, ...filesAt(second) }]);
    if (isDue) memory.noteAnswer(undefined, second * 1000);
    return isDue;
  });
}

test("a running job is asked about every 30 s", () => {
  expect(questions(() => ({ isBegun: true }), 100)).toEqual([0, 30, 60, 90]);
});

test("a waiting job is asked about less and less often, and its start is read from its files", () => {
  expect(questions(() => ({}), 100)).toEqual([0, 2, 6, 14, 30, 60, 90]);
  expect(questions((second) => ({ isBegun: second >= 4 }), 60)).toEqual([0, 2, 32]);
});

test("a job that asks to be requeued is asked about at once", () => {
  expect(questions((second) => ({ isBegun: true, isLeaving: second >= 10 }), 20)).toEqual([0, 11, 13, 17]);
});
