import { expect, test, vi } from "vitest";
import { SetUpProgress } from "../../src/python/progress.ts";

test("without a terminal, the latest line is shown every ten seconds, also while the installer is silent", () => {
  vi.useFakeTimers();
  const notices = [];
  const progress = new SetUpProgress({ notice: (line) => notices.push(line), progress() {} });
  for (const line of ["first", "second", "third", ""]) progress.show(line);
  vi.advanceTimersByTime(25_000);
  progress.end();
  vi.advanceTimersByTime(25_000);
  vi.useRealTimers();
  expect(notices).toEqual(["[0 s] first", "[10 s] third", "[20 s] third"]);
});
