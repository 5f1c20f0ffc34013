import type { Callback } from "../recipe/callback.ts";
import { precisionCallback } from "./precision.ts";
import { checkpointLayout, finiteLoss, modelAttributes, optimizerGroups, stepCounts } from "./public.ts";

const makers = new Map<string, (options: never) => Callback>(
  Object.entries({
    checkpointLayout,
    finiteLoss,
    modelAttributes,
    optimizerGroups,
    precision: precisionCallback,
    stepCounts,
  }),
);

/** Revives a built-in callback from a stored plan's name and options. */
export function builtInCallback(name: string, options: Record<string, unknown>): Callback | undefined {
  return makers.get(name)?.(options as never);
}
