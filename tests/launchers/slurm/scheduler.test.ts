import { chmodSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { readKill, slurmScheduler } from "../../../launchers/slurm/job/scheduler.ts";
import { folder } from "../../support/cli.ts";

const log = "slurmstepd: error: *** JOB 7 ON node1 CANCELLED AT 2026-03-01T10:00:30 DUE TO PREEMPTION ***\n";

test("a preemption in the job's log explains only an attempt that had begun by then", () => {
  expect(readKill(log, Date.parse("2026-03-01T10:00:30.900"))).toMatchObject({ cause: "preempted" });
  expect(readKill(log, Date.parse("2026-03-01T10:02:00"))).toBeUndefined();
  expect(readKill(log.replace("PREEMPTION", "NODE FAILURE"), 0)).toBeUndefined();
});

test("an allocation that no limit would count is not requeued", async () => {
  const scontrol = join(folder({ scontrol: '#!/bin/sh\necho "$1" >>"$0.calls"\n' }), "scontrol");
  chmodSync(scontrol, 0o755);
  vi.stubEnv("PATH", join(scontrol, ".."));
  onTestFinished(() => vi.unstubAllEnvs());
  const scheduler = slurmScheduler(() => false);
  for (const leavesNoTrace of [true, false]) await scheduler.requeue({ revive: false, exclude: [], leavesNoTrace });
  expect(readFileSync(`${scontrol}.calls`, "utf8")).toBe("requeue\n");
});
