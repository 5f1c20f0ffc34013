import { shellQuote } from "../../src/base/shell.ts";
import type { WorkerCommand } from "./process-groups.ts";

/** A worker's command as a shell would take it. */
export function showCommand({ rank, program, args, cwd, env }: WorkerCommand): string {
  const variables = Object.entries(env).flatMap(([name, value]) =>
    value === undefined ? [] : [`${name}=${shellQuote(value)}`],
  );
  const lines = [`cd ${shellQuote(cwd)} &&`, ...variables, [program, ...args].map(shellQuote).join(" ")];
  return `# rank ${rank}\n${lines.join(" \\\n  ")}`;
}
