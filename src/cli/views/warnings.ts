import { escapeLine } from "./printable.ts";
import { dialog, print } from "./terminal.ts";

const MOST_SHOWN = 5;

/** The warnings of many runs, below their table. Beside JSON they go to standard error. */
export function printWarnings(ofEachRun: readonly string[][], { json }: { json?: boolean }): void {
  const all = [...new Set(ofEachRun.flat())];
  const rest = all.length > MOST_SHOWN ? [`and ${all.length - MOST_SHOWN} more like these`] : [];
  for (const warning of [...all.slice(0, MOST_SHOWN), ...rest]) {
    (json ? dialog.notice : print)(`warning: ${escapeLine(warning)}`);
  }
}
