import { chmodSync, mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { execa } from "execa";
import { devPython } from "../../scripts/dev-python.mjs";
import { root } from "../../scripts/shell.mjs";

export { devPython, root };
export const bin = join(root, "dist/recipe.cjs");

const made = [];

export function removeFolders() {
  for (const dir of made.splice(0)) rmSync(dir, { recursive: true, force: true });
}

export function writeFiles(dir, files) {
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(dir, name)), { recursive: true });
    writeFileSync(join(dir, name), content);
  }
}

/** A fresh folder holding these files, removed after the test file. */
export function folder(files = {}) {
  const dir = realpathSync(mkdtempSync(join(tmpdir(), "recipe-test-")));
  // A temporary folder starts out private, and an ordinary project is not.
  chmodSync(dir, 0o755);
  made.push(dir);
  writeFiles(dir, files);
  return dir;
}

/** Starts the built command. Await it for `{ exitCode, stdout, stderr }`; a failure does not throw. */
export function recipe(cwd, args, options = {}) {
  const env = { RECIPE_PYTHON: devPython, NO_COLOR: "1", NODE_EXTRA_CA_CERTS: undefined, ...options.env };
  return execa(process.execPath, [bin, ...args], { cwd, reject: false, ...options, env });
}

/** Polls until `probe` returns something truthy, and returns that. */
export async function until(probe, what = String(probe), seconds = 120) {
  for (const deadline = Date.now() + seconds * 1000; Date.now() < deadline; await sleep(25)) {
    const found = await probe();
    if (found) return found;
  }
  throw new Error(`gave up waiting for ${what}`);
}
