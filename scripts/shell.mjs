// Shared by the scripts that run before any dependency is installed, so it imports only Node's own modules.
import { spawnSync } from "node:child_process";
import { delimiter, join } from "node:path";
import { fileURLToPath } from "node:url";

export const root = fileURLToPath(new URL("..", import.meta.url));

/** This process's environment, with the installed packages' programs on PATH. */
export function toolEnvironment() {
  return { ...process.env, PATH: join(root, "node_modules/.bin") + delimiter + process.env.PATH };
}

/** Runs a program from the repository's root, and ends this script if it fails. */
export function run(program, args, options = {}) {
  const env = { ...toolEnvironment(), ...options.env };
  // Set-up output goes to stderr, because `npm pack` prints its result on stdout.
  const { status, error } = spawnSync(program, args, { cwd: root, stdio: ["inherit", 2, 2], ...options, env });
  if (status === 0) return;
  console.error(`Failed: ${[program, ...args].join(" ")}${error ? ` (${error.message})` : ""}`);
  process.exit(status ?? 1);
}
