import { constants } from "node:os";

/** The name of the signal that an exit code stands for. */
export function signalOf(code: number): string | undefined {
  return Object.entries(constants.signals).find(([, number]) => number === code - 128)?.[0];
}

export const signalExitCode = (signal: NodeJS.Signals): number => 128 + constants.signals[signal];
