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

export interface Callback {
  name: string;
  options: Record<string, unknown>;
  createHooks(options: Record<string, unknown>): Hooks;
  /** What it needs of the config, which is checked with the recipe's own rules. */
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

export interface HookContext<Options> {
  /** The plan of the attempt that wrote the event. */
  plan: Plan;
  options: Options;
  /** Fails the callback, as any throw does. */
  fail(message: string): never;
}

/** Returned text becomes the verdict's message. */
// biome-ignore lint/suspicious/noConfusingVoidType: a hook need not return anything
type Hook<Context> = (context: Context) => string | void | Promise<string | void>;

export type Hooks<Options = Record<string, unknown>> = {
  [Name in EventHook]?: Hook<HookContext<Options> & { event: EventOf<(typeof hookEvents)[Name]> }>;
} & {
  /** Called when the workers ended well: finished, or stopped on request. */
  onRunEnd?: Hook<HookContext<Options> & { run: RunView }>;
  /** Hooks that may go uncalled. Any other whose event never came fails the callback. */
  optional?: readonly EventHook[];
};

/** A run folder, read-only, here or over SSH. Paths are relative to it, or absolute. */
export interface RunView {
  dir: string;
  step: number;
  /** The `reason` of the last `train_end`. */
  reason: string | undefined;
  attempts: Plan[];
  /** Whether `recipe clean` removed the checkpoints. */
  cleaned: boolean;
  list(subfolder: string): Promise<{ path: string; size: number }[]>;
  read(path: string): Promise<string | undefined>;
}
