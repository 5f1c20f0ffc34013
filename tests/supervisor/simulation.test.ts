import { expect, test } from "vitest";
import { loadSimulator } from "./simulation/bundle.mjs";
import { mutations } from "./simulation/mutations.ts";

const { simulate, replay } = await loadSimulator();

test("the invariants hold in thousands of schedules, which reach every fault and every way to end", () => {
  const { failures, counts } = simulate(4000);
  expect(failures.map(({ seed }) => replay(seed)).join("\n")).toBe("");
  const reached = Object.entries(counts).map(([heading, kinds]) => [heading, Object.keys(kinds)]);
  expect(Object.fromEntries(reached)).toMatchObject({
    "faults and events": expect.arrayContaining([
      ...["Ctrl-C", "cancel", "cancel --force", "scancel", "resume --force", "crash", "hang", "workers abandoned"],
      ...["disk full", "record not written", "launcher killed", "supervisor killed", "supervisor frozen"],
      ...["warning", "time limit", "preemption", "preemption with grace", "node lost", "outside requeue"],
      ...["controller silent", "controller flaky", "own requeue", "own requeue after the time limit", "withdrawn"],
      ...["eviction", "eviction without grace", "pod killed after its grace", "killed with its pod", "Job deleted"],
      ...["pod out of memory", "no room", "placement timeout"],
    ]),
    attempts: expect.arrayContaining([
      ...["callback", "cancelled", "interrupted", "no record", "stalled, then restart", "exited, then retry"],
      ...["preempted, then requeue", "lost, then requeue", "timeout, then requeue"],
    ]),
    runs: expect.arrayContaining([
      ...["local: succeeded", "local: stopped", "slurm: succeeded", "slurm: cancelled"],
      ...["kubernetes: succeeded", "kubernetes: cancelled"],
    ]),
  });
});

test("a seed replays exactly, and another seed gives another schedule", () => {
  expect(replay(12)).toBe(replay(12));
  expect(replay(13)).toMatch(/supervisor 1 +-> {"type":"prepare"}/);
  expect(replay(13).split("\n").slice(1)).not.toEqual(replay(12).split("\n").slice(1));
});

test.each(mutations)("the simulator finds the fault when $fault", async (mutation) => {
  const faulty = await loadSimulator(mutation);
  const [failure] = faulty.simulate(20_000, 0, mutation.platform).failures;
  expect(failure).toMatchObject({ invariant: mutation.invariant });
  expect(faulty.replay(failure.seed).split("\n").at(-1)).toBe(failure.message);
  expect(simulate(1, failure.seed).failures).toEqual([]);
});

test("a mutation that no longer applies is an error", async () => {
  const outdated = { file: "src/supervisor/core.ts", from: "no such text", to: "" };
  await expect(loadSimulator(outdated)).rejects.toThrow("must contain this text exactly once");
});
