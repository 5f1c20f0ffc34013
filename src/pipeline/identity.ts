import { worldSize } from "../../schemas/launcher.ts";
import type { Identity } from "../../schemas/pipeline.ts";
import type { Plan } from "../../schemas/plan.ts";
import { digest } from "../base/digest.ts";
import { some } from "../base/wording.ts";
import { keyMetaOf } from "../compile/key-meta.ts";
import { canonicalJson } from "../config/json.ts";
import { childPath } from "../config/paths.ts";
import { isRecord } from "../config/values.ts";
import { comparedTask } from "../plan/hash.ts";
import { exactConfig } from "../plan/plan-file.ts";

export const digestOf = (value: unknown): string => digest(canonicalJson(value ?? null));

/** The part of a stage's identity that its plan alone settles. */
export function planIdentity(plan: Plan): Identity {
  const { launcher } = plan;
  const { env = {}, container, mode } = launcher;
  const parts = {
    ...Object.fromEntries(keysThatMatter(plan)),
    ...Object.fromEntries(Object.entries(env).map(([name, value]) => [`launcher.env.${name}`, value])),
    "its task": [comparedTask(plan.task), mode],
    "its number of ranks": worldSize(launcher),
    "its container": container,
  };
  return Object.fromEntries(Object.entries(parts).map(([name, value]) => [name, digestOf(value)]));
}

/** The config's values by their keys, without the cosmetic ones. A list is one value. */
export function keysThatMatter(plan: Plan): [string, unknown][] {
  const within = (path: string, value: unknown): [string, unknown][] => {
    if (isRecord(value) && (path === "" || Object.keys(value).length > 0)) {
      return Object.entries(value).flatMap(([key, item]) => within(childPath(path, key), item));
    }
    return keyMetaOf(plan, path)?.impact === "cosmetic" ? [] : [[path, value]];
  };
  return within("", exactConfig(plan));
}

/** Says what differs, such as "optim.lr has changed". Undefined if nothing does. */
export function describeDifference(before: Identity, now: Identity): string | undefined {
  const changed = Object.keys({ ...now, ...before }).filter((name) => before[name] !== now[name]);
  return changed.length > 0 ? haveChanged(changed) : undefined;
}

export function haveChanged(names: readonly string[]): string {
  return `${some(names)} ${names.length > 1 ? "have" : "has"} changed`;
}
