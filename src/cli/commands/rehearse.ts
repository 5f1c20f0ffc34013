import type { Command } from "commander";
import { UsageError } from "../../base/errors.ts";
import { signalExitCode } from "../../base/signals.ts";
import { rehearse } from "../../rehearse/rehearse.ts";
import { FEWEST_STEPS } from "../../rehearse/schedule.ts";
import { compileArguments, withRecipeArguments } from "../args/recipe-arguments.ts";
import { openSession, wholeNumber } from "../args/run-arguments.ts";
import { sharedHelp } from "../args/shared-help.ts";
import { rehearsalJson, rehearsalText } from "../views/rehearsal-view.ts";
import { dialog, print } from "../views/terminal.ts";

const EXIT_CODES = { passed: 0, failed: 1, inconclusive: 3 };
const SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP"] as const;

interface Flags {
  steps: number;
  on?: string;
  skipPreflight?: boolean;
  json?: boolean;
}

export function define(command: Command): void {
  withRecipeArguments(command)
    .option("--steps <n>", "how many of the first steps to run", wholeNumber(FEWEST_STEPS), 12)
    .option("--on <cluster>", sharedHelp.on)
    .option("--skip-preflight", sharedHelp.skipPreflight)
    .option("--json", sharedHelp.json)
    .action(async (name: string) => {
      const { steps, on, skipPreflight, json } = command.opts<Flags>();
      const { plans, pipeline } = await compileArguments(command, { launches: true });
      if (pipeline)
        throw new UsageError(
          `${name} is a pipeline, and a rehearsal takes a single recipe. Name the recipe of one of its stages.`,
        );
      const [plan, ...others] = plans;
      if (!plan || others.length > 0) {
        throw new UsageError(`${name} is a sweep, and a rehearsal takes one plan. Choose one point with overrides.`);
      }
      const session = await openSession();
      await untilInterrupted(async (signal) => {
        const rehearsal = await rehearse(session, plan, steps, { on, skipPreflight, signal });
        print((json ? rehearsalJson : rehearsalText)(rehearsal));
        process.exitCode = EXIT_CODES[rehearsal.result];
      });
    });
}

/** The first Ctrl-C aborts the work, which then cleans up. The second leaves at once. */
async function untilInterrupted(work: (signal: AbortSignal) => Promise<void>): Promise<void> {
  const interrupted = new AbortController();
  const onSignal = (signal: NodeJS.Signals): void => {
    if (interrupted.signal.aborted && signal === "SIGINT") process.exit(signalExitCode(signal));
    if (!interrupted.signal.aborted) dialog.notice("Ending the rehearsal and removing its runs.");
    interrupted.abort(signal);
  };
  for (const signal of SIGNALS) process.on(signal, onSignal);
  try {
    await work(interrupted.signal);
  } catch (error) {
    if (!interrupted.signal.aborted) throw error;
  } finally {
    for (const signal of SIGNALS) process.off(signal, onSignal);
  }
  if (interrupted.signal.aborted) process.exitCode = signalExitCode(interrupted.signal.reason);
}
