import { expect, test } from "vitest";
import { slurmSeconds } from "../../../launchers/slurm/options.ts";
import { findJobRow, jobState, parseRows } from "../../../launchers/slurm/slurm-state.ts";

const rows = parseRows(`CLUSTER: test
14_5|CANCELLED by 42000|0:0|a|b
14_[2-6,10-20:5%2]|PENDING|0:0|a|b
15|CANCELLED by 42000|0:0|other`);
const stateOf = (id, name) => findJobRow({ id, name }, rows)?.state;

test("a range of tasks speaks for each task that has no row of its own", () => {
  const states = ["14_2", "14_5", "14_15", "14_16", "14_1"].map((id) => stateOf(id, "a|b"));
  expect(states).toEqual(["PENDING", "CANCELLED", "PENDING", undefined, undefined]);
  expect(stateOf("15_3", "other")).toBe("CANCELLED");
});

test("a job with the same id and another name is not ours", () => {
  expect(stateOf("15", "ours")).toBeUndefined();
});

test.each(["COMPLETED", "FAILED", "TIMEOUT", "NODE_FAIL", "OUT_OF_MEMORY", "PREEMPTED", "CANCELLED"])(
  "%s without the job's own record is never a clean exit",
  (state) => {
    const { phase, exit } = jobState({ id: "1", row: { state, note: "0:0" } });
    expect(phase).toBe("ended");
    expect(exit.cause).not.toBe("exited");
  },
);

test("a state of a later Slurm counts as waiting, and not as an end", () => {
  expect(jobState({ id: "1", row: { state: "EXPEDITING", note: "None" } })).toMatchObject({ phase: "pending" });
});

test("a job that expected a requeue and is forgotten did not succeed", () => {
  const exit = { code: 75, cause: "timeout", message: "the job ran out of time", next: "requeue" };
  expect(jobState({ id: "1", exit }).exit).toMatchObject({ cause: "timeout", code: 75 });
});

test("Slurm's times are read as Slurm reads them", () => {
  const times = ["5", "5:30", "1:00:00", "2-12", "1-0:30", "UNLIMITED"];
  expect(times.map(slurmSeconds)).toEqual([300, 330, 3600, 216_000, 88_200, undefined]);
});

test("a job that a federation's other cluster has taken has not ended, and that cluster's row counts", () => {
  expect(jobState({ id: "1", row: { state: "REVOKED", note: "None" } })).toMatchObject({ phase: "pending" });
  for (const states of [
    ["REVOKED", "RUNNING"],
    ["RUNNING", "REVOKED"],
  ]) {
    expect(parseRows(states.map((state) => `7|${state}|None|a`).join("\n")).get("7").state).toBe("RUNNING");
  }
});
