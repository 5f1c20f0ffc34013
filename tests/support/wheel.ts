import { symlinkSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { beforeAll, beforeEach } from "vitest";
import { needsOf } from "../../scripts/wheel/binaries.mjs";
import { buildWheel } from "../../scripts/wheel/build.mjs";
import { platformTag } from "../../scripts/wheel/platform-tag.mjs";

/**
 * Builds the wheel in `dir` for the tests of the calling file, and gives its path to `setUp`.
 * Where this machine's Node cannot go into a wheel they are skipped with the reason, or fail if `CI` is set.
 */
export function useWheel(dir, setUp) {
  let obstacle: string | undefined;
  beforeAll(async () => {
    try {
      platformTag([needsOf(process.execPath)]);
    } catch (error) {
      if (process.env.CI) throw error;
      obstacle = error.message;
      return;
    }
    await setUp(await buildWheel(dir));
  });
  beforeEach(({ skip }) => skip(obstacle !== undefined, obstacle));
}

/** Links these programs into a folder, which can then be a PATH that has no Node. */
export async function linkPrograms(names, dir) {
  for (const name of names) symlinkSync((await execa("sh", ["-c", `command -v ${name}`])).stdout, join(dir, name));
}
