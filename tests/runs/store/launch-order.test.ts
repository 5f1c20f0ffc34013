import { rmSync } from "node:fs";
import { join } from "node:path";
import { afterEach, expect, test, vi } from "vitest";
import { findProject } from "../../../src/project/project.ts";
import { openWorkspace } from "../../../src/project/settings.ts";
import { findRuns, listRuns } from "../../../src/runs/store/find.ts";
import { folder } from "../../support/cli.ts";
import { makeRuns, project } from "../code/support.ts";

afterEach(() => vi.useRealTimers());

async function launchAt(dir, time, options = {}) {
  if (time) vi.setSystemTime(time);
  const runs = await makeRuns(dir, options);
  vi.useRealTimers();
  return runs.map(({ id }) => id);
}

const latest = async (dir) => findRuns(await openWorkspace(findProject(dir)), "latest").runs.map(({ id }) => id);

test.each([false, true])(
  "latest is the last launch, whatever the clock said (with --run-dir: %s)",
  async (elsewhere) => {
    const [dir, launched] = [project(), []];
    for (const [time, points] of [[], ["2099-01-01"], [], ["2001-01-01", 2], []]) {
      const ids = await launchAt(dir, time, { points, runDir: elsewhere ? folder() : undefined });
      expect(await latest(dir)).toEqual(ids);
      launched.push(...ids);
    }
    expect(listRuns(await openWorkspace(findProject(dir)), () => {}).map(({ id }) => id)).toEqual(launched);
  },
);

test("among runs whose order was not noted, one from the future is not the latest, and none hides a new launch", async () => {
  const dir = project();
  const sane = await launchAt(dir, "2020-01-01");
  await launchAt(dir, "2099-01-01");
  rmSync(join(dir, "runs/.launches"));
  expect(await latest(dir)).toEqual(sane);
  const behind = await launchAt(dir, "2001-01-01");
  expect(await latest(dir)).toEqual(behind);
});
