import type * as z from "zod";
import type { EventOf } from "../../schemas/events.ts";
import type { Plan } from "../../schemas/plan.ts";
import { UsageError } from "../base/errors.ts";
import { offer } from "../base/suggest.ts";
import { isRecord, withoutFloats } from "../config/values.ts";
import { checkNameAndSchema } from "./check-options.ts";
import { captureSite, originOf } from "./origins/call-site.ts";
import type { Rule } from "./types.ts";

/**
 * Defines a callback, which checks a run's events and can fail the run. `hooks` may be a function of the options, which
 * is called afresh each time that a run is checked, and so can keep state in its variables.
 */
export function defineCallback<Schema extends z.ZodType<Record<string, unknown>>>(
  name: string,
  optionsSchema: Schema,
  hooks: Hooks<z.output<Schema>> | ((options: z.output<Schema>) => Hooks<z.output<Schema>>),
): (options?: z.input<Schema>) => Callback {
  checkNameAndSchema("defineCallback", name, optionsSchema);
  if (typeof hooks !== "function" && !isRecord(hooks)) {
    throw new UsageError(`${originOf(captureSite(), [])}: the callback ${name} needs hooks, such as { onStep() {} }.`);
  }
  const createHooks = (options: Record<string, unknown>): Hooks =>
    (typeof hooks === "function" ? hooks(options as z.output<Schema>) : hooks) as Hooks;
  return (given) => {
    const refuse = (reason: string): UsageError =>
      new UsageError(`${originOf(captureSite(), [])}: the callback ${name} ${reason}`);
    const parsed = optionsSchema.safeParse(withoutFloats(given ?? {}));
    if (!parsed.success) {
      const reasons = parsed.error.issues.map(({ path, message }) => [...path.map(String), message].join(": "));
      throw refuse(`has bad options: ${reasons.join("; ")}`);
    }
    const unknown = Object.keys(createHooks(parsed.data)).find((key) => /^on[A-Z]/.test(key) && !HOOKS.includes(key));
    if (unknown) throw refuse(`has a hook ${unknown}, which would never be called. ${offer(unknown, HOOKS)}`);
    return { name, options: parsed.data, createHooks };
  };
}

export function isCallback(value: unknown): value is Callback {
  return isRecord(value) && typeof value.createHooks === "function";
}

/**
 * A check that reads a run's events and can fail the run. You get one by calling a built-in callback, such as
 * `finiteLoss()`, or the function that `defineCallback` returns.
 */
export interface Callback {
  /** The name under which its verdict is shown. */
  name: string;
  /** The options that it was given, with their defaults filled in. They are stored in the plan. */
  options: Record<string, unknown>;
  /** Returns the hooks with which to check one run. `recipe` calls this for you. */
  createHooks(options: Record<string, unknown>): Hooks;
  /** A check of the config that the callback depends on. It runs at compile time, with the recipe's own rules. */
  rule?: Rule;
}

/** The event that each hook is called with. */
export const hookEvents = {
  onTrainStart: "train_start",
  onStep: "step",
  onValidation: "validation",
  onCheckpoint: "checkpoint",
  onTrainEnd: "train_end",
} as const;
export type EventHook = keyof typeof hookEvents;
const HOOKS = [...Object.keys(hookEvents), "onRunEnd"];

/** What every hook receives, in addition to `event` or `run`. */
export interface HookContext<Options> {
  /** The plan of the attempt that wrote the event. */
  plan: Plan;
  /** The options that the recipe gave to the callback. */
  options: Options;
  /** Fails the callback, and so the run, with this message. Throwing an error does the same. */
  fail(message: string): never;
}

/** Returned text becomes the verdict's message. */
// biome-ignore lint/suspicious/noConfusingVoidType: a hook need not return anything
type Hook<Context> = (context: Context) => string | void | Promise<string | void>;

/**
 * The functions that make up a callback. If a hook returns a string, that becomes the message of the callback's
 * verdict.
 */
export type Hooks<Options = Record<string, unknown>> = {
  [Name in EventHook]?: Hook<HookContext<Options> & { event: EventOf<(typeof hookEvents)[Name]> }>;
} & {
  /** This is called once the workers have finished, or have stopped on request. It is not called if they failed. */
  onRunEnd?: Hook<HookContext<Options> & { run: RunView }>;
  /** The hooks whose events may never come. If the event of any other hook never comes, the callback fails. */
  optional?: readonly EventHook[];
};

/**
 * Gives `onRunEnd` read-only access to the run folder, whether that is on this machine or on a cluster. A path is
 * absolute, or relative to the run folder.
 */
export interface RunView {
  /** The run folder on the machine where the callback runs. Use `list` and `read` to reach the run's files. */
  dir: string;
  /** The step that the run reached. */
  step: number;
  /** Why training ended, according to the last `train_end` event, such as `finished` or `SIGTERM`. */
  reason: string | undefined;
  /** The plan of each attempt, oldest first. */
  attempts: Plan[];
  /** Whether `recipe clean` removed the checkpoints. */
  cleaned: boolean;
  /** Lists the files in a folder and its subfolders, with their sizes in bytes. */
  list(subfolder: string): Promise<{ path: string; size: number }[]>;
  /** Reads a text file of up to 256 MiB. It returns undefined if the file does not exist. */
  read(path: string): Promise<string | undefined>;
}
