import { expect, onTestFinished, test, vi } from "vitest";
import { RunFolder } from "../../../src/runs/store/folder.ts";
import { gpuHours, outlook } from "../../../src/web/ui/data/usage.ts";
import { folder } from "../../support/cli.ts";

const lines = (...events) => events.map((event) => `${JSON.stringify(event)}\n`).join("");

/** Attempts of an hour and of half an hour, with a day in the queue between them. */
function requeued(launcher, start = {}) {
  const dir = folder({
    "attempts/0/events/rank-0.jsonl": lines({ type: "train_start", time: 0, ...start }),
    "attempts/0/exit.json": '{"code": 75, "time": 3600}',
    "attempts/1/events/rank-0.jsonl": lines({ type: "train_start", time: 90_000, ...start }),
    "attempts/1/exit.json": '{"code": 0, "time": 91800}',
  });
  const run = Object.assign(new RunFolder(dir), { plan: () => ({ launcher: { nodes: 1, ...launcher } }) });
  return gpuHours(run, { state: "succeeded", attempt: 1 });
}

test("GPU-hours count each attempt's GPUs, and not the wait between attempts", () => {
  expect(requeued({ nodes: 2, gpus_per_node: 4 })).toBe(12);
  expect(requeued({ gpu_share: 0.5 })).toBe(0.75);
  expect(requeued({}, { device: "cuda", world_size: 2 })).toBe(3);
  expect(requeued({}, { device: "cpu", world_size: 2 })).toBeUndefined();
});

test("the time left follows the recent pace, and is withdrawn when the run falls silent", () => {
  const now = vi.spyOn(Date, "now").mockReturnValue(6_000_000);
  onTestFinished(() => now.mockRestore());
  const steps = Array.from({ length: 2000 }, (_, step) => ({
    type: "step",
    step,
    time: step < 1000 ? step : 3 * step,
  }));
  const run = new RunFolder(folder({ "attempts/0/events/rank-0.jsonl": lines(...steps) }));
  expect(outlook(run, { attempt: 0, max_steps: 2099 }).left).toBe(300);
  expect(outlook(run, { attempt: 0, max_steps: null }).left).toBeUndefined();
  now.mockReturnValue(6_097_000);
  expect(outlook(run, { attempt: 0, max_steps: 2099 })).toEqual({ silence: 100, isHalted: true, left: undefined });
});
