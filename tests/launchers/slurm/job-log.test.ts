import { expect, test } from "vitest";
import { readKill } from "../../../launchers/slurm/job/scheduler.ts";

const log = "slurmstepd: error: *** JOB 7 ON node1 CANCELLED AT 2026-03-01T10:00:30 DUE TO PREEMPTION ***\n";

test("a preemption in the job's log explains only an attempt that had begun by then", () => {
  expect(readKill(log, Date.parse("2026-03-01T10:00:30.900"))).toMatchObject({ cause: "preempted" });
  expect(readKill(log, Date.parse("2026-03-01T10:02:00"))).toBeUndefined();
  expect(readKill(log.replace("PREEMPTION", "NODE FAILURE"), 0)).toBeUndefined();
});
