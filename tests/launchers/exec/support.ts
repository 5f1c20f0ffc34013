import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import { reservePort } from "../../../launchers/process/port.ts";
import { folder, recipe, until } from "../../support/cli.ts";

/** Starts `recipe exec FLAGS --no-python sh -c SCRIPT`. */
export function execShell(cwd, flags, script, options = {}) {
  return exec(cwd, [...flags.split(" ").filter(Boolean), "--no-python", "sh", "-c", script], options);
}

export function exec(cwd, args, options = {}) {
  // A launcher that is killed leaves its temporary folder.
  const launcher = recipe(cwd, ["exec", ...args], { stdin: "ignore", env: { TMPDIR: folder(), ...options.env } });
  onTestFinished(() => launcher.kill("SIGKILL"));
  return launcher;
}

export async function freePort() {
  const { port, release } = await reservePort();
  onTestFinished(release);
  return port;
}

export const sortedLines = (text) => text.split("\n").filter(Boolean).sort();

export const read = (dir, name) => (existsSync(join(dir, name)) ? readFileSync(join(dir, name), "utf8") : "");

export const untilWritten = (dir, ...names) => until(() => names.every((name) => read(dir, name)), names.join(", "));
