// `${stage:NAME.VALUE}` and `${after:VALUE}`: the late values that a run takes from one that came before it.
import { UsageError } from "../../base/errors.ts";
import { offer } from "../../base/suggest.ts";

const UPSTREAM_RESOLVERS = ["stage", "after"];
const VALUES = ["dir", "last_checkpoint", "best_checkpoint", "result"];

export interface UpstreamValue {
  /** Undefined for the one run that is given to `--after`. */
  stage: string | undefined;
  value: string;
}

/** Undefined for a call of another shape, which may mean a resolver of that name that a Hydra program registers. */
export function upstreamValue(resolver: string, args: readonly unknown[]): UpstreamValue | undefined {
  const [argument] = args;
  if (!UPSTREAM_RESOLVERS.includes(resolver) || args.length !== 1 || typeof argument !== "string") return undefined;
  const words = argument.split(".");
  const stage = resolver === "stage" ? words.shift() : undefined;
  const [value = "", ...keys] = words;
  if (VALUES.includes(value) && (value === "result" || keys.length === 0)) return { stage, value };
  if (stage === undefined || words.length === 0) return undefined;
  throw new UsageError(`asks the stage ${stage} for its ${words.join(".")}. ${offer(value, VALUES)}`);
}

/** Whether a text holds such a value, so that what it stands for may not exist yet. */
export function dependsOnUpstream(text: string): boolean {
  return /\$\{\s*(stage|after)\s*:/.test(text);
}
