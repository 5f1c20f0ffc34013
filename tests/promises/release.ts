import { symlinkSync } from "node:fs";
import { join } from "node:path";
import { execa, execaSync } from "execa";
import { beforeAll, beforeEach, expect } from "vitest";
import { devPython, folder, root } from "../support/cli.ts";

const FIRST_RELEASE = "5d89ad5";

/** Builds the first release from git's history, for the tests of the calling file. A shallow clone skips them. */
export function useRelease() {
  const dir = folder();
  const isMissing = execaSync("git", ["cat-file", "-e", FIRST_RELEASE], { cwd: root, reject: false }).failed;
  beforeAll(async () => {
    if (isMissing) return;
    await execa("git", ["archive", FIRST_RELEASE], { cwd: root }).pipe("tar", ["-x"], { cwd: dir });
    symlinkSync(join(root, "node_modules"), join(dir, "node_modules"));
    await execa(process.execPath, ["scripts/build.mjs"], { cwd: dir });
    await execa("tsc", ["-p", "tsconfig.build.json"], { cwd: dir, preferLocal: true });
  });
  beforeEach(({ skip }) => skip(isMissing, `this clone lacks the commit ${FIRST_RELEASE}`));

  /** Like `recipe` of tests/support/cli.ts, with the release's command. */
  function recipe(cwd, args) {
    const env = { RECIPE_PYTHON: devPython, NO_COLOR: "1", NODE_EXTRA_CA_CERTS: undefined };
    return execa(process.execPath, [join(dir, "dist/recipe.js"), ...args], { cwd, reject: false, env });
  }
  return { dir, recipe };
}

/** The output of a command, which must exit with this code. */
export async function outputOf(command, exitCode = 0) {
  const result = await command;
  expect(result.exitCode, `${result.command}\n${result.stdout}\n${result.stderr}`).toBe(exitCode);
  return result.stdout;
}

export const jsonOf = async (command, exitCode = 0) => JSON.parse(await outputOf(command, exitCode));
