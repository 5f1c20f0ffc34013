import { readFileSync, statSync } from "node:fs";
import { basename, join } from "node:path";
import { PLAN_FORMAT, type Plan, planSchema } from "../../schemas/plan.ts";
import { codeOf, messageOf, UsageError } from "../base/errors.ts";
import { metaLine } from "../compile/key-meta.ts";
import { parseJson, stringifyJson } from "../config/json.ts";
import { pathText } from "../config/paths.ts";
import { isRecord, mapLeaves, toFloat, type Value } from "../config/values.ts";
import { yamlText } from "../config/yaml/write.ts";
import { derivedHash, planHash } from "./hash.ts";

const readPlans = new WeakSet<Plan>();

/** Reads a stored plan, given its file or its run folder. It throws if the plan was edited after it was compiled. */
export function readPlan(path: string): Plan {
  const file = statSync(path, { throwIfNoEntry: false })?.isDirectory() ? join(path, "plan.json") : path;
  try {
    const plan = checked(parseJson(new TextDecoder().decode(readFileSync(file))));
    readPlans.add(plan);
    return plan;
  } catch (error) {
    const reason = codeOf(error) === "ENOENT" ? "there is no such file" : messageOf(error);
    throw new UsageError(`cannot read the plan ${file}: ${reason}`, { cause: error });
  }
}

/** Whether a name is that of a stored plan, and not of a config that is written in JSON. */
export function isPlanFile(name: string): boolean {
  if (!name.endsWith(".json")) return false;
  if (basename(name) === "plan.json") return true;
  try {
    const { format, hash, recipe } = parseJson(new TextDecoder().decode(readFileSync(name))) as Partial<Plan>;
    return typeof format === "number" && (hash ?? recipe) !== undefined;
  } catch {
    // Reading it as a config reports the fault, with its line.
    return false;
  }
}

/** Whether a plan came from a file. Such a plan stands alone, even if this process has compiled an equal one. */
export function wasRead(plan: Plan): boolean {
  return readPlans.has(plan);
}

function checked(data: unknown): Plan {
  if (isRecord(data) && typeof data.format === "number" && data.format > PLAN_FORMAT) {
    throw new Error(`it has format ${data.format}, and this version reads up to ${PLAN_FORMAT}. Upgrade recipe-run.`);
  }
  const parsed = planSchema.safeParse(data, { jitless: true });
  if (!parsed.success) {
    const [issue] = parsed.error.issues;
    throw new Error(`it is not a plan (${issue?.path.join(".") || "top level"}: ${issue?.message}).`);
  }
  // The hash is of what was stored, without the defaults of keys that were added since.
  const stored = data as Plan;
  const edit = describeEdit(stored);
  if (edit) throw new Error(`${edit}. Compile it again.`);
  const launcher = { ...stored.launcher, ...parsed.data.launcher };
  return { ...parsed.data, config: stored.config, launcher, meta: stored.meta };
}

/** Says how a plan differs from what was compiled, or returns undefined if it matches its hashes. */
export function describeEdit(plan: Plan): string | undefined {
  if (planHash(exactConfig(plan), plan) !== plan.hash) {
    return "it does not match its hash, so it was edited, or printed with --resolve";
  }
  if (plan.derived_hash !== undefined && derivedHash(plan.derived) !== plan.derived_hash) {
    return "its `derived` does not match its `derived_hash`, so it was edited";
  }
  return undefined;
}

/** A plan that was changed on purpose, with hashes that match it again. */
export function resealed(plan: Plan): Plan {
  return { ...plan, hash: planHash(exactConfig(plan), plan), derived_hash: derivedHash(plan.derived) };
}

/** The text of `plan.json`. */
export function planText(plan: Plan): string {
  // `meta` is most of a plan and is read only by programs, so it takes one line, which a sweep's points mostly share.
  return `${withoutMeta(plan, 2)},\n  "meta": ${metaLine(plan.meta)}\n}\n`;
}

/** A plan as one line of JSON. */
export function planLine(plan: Plan): string {
  return `${withoutMeta(plan, 0)},"meta":${metaLine(plan.meta)}}`;
}

/** A plan's JSON up to where `meta` comes. */
function withoutMeta(plan: Plan, indent: number): string {
  return stringifyJson({ ...plan, config: exactConfig(plan), meta: undefined }, indent)
    .slice(0, -1)
    .trimEnd();
}

/** The text of `config.yaml`, which OmegaConf reads back with the same values and types. */
export function configYaml(plan: Plan): string {
  return yamlText(exactConfig(plan), plan.meta.integer_keys);
}

/** The config with each whole float, such as `1.0`, as a `Float`. */
export function exactConfig(plan: Plan): Record<string, Value> {
  const floats = new Set(plan.meta.floats);
  const restore = (leaf: unknown, path: readonly string[]) =>
    Number.isInteger(leaf) && floats.has(pathText(path)) ? toFloat(leaf as number) : leaf;
  return (floats.size > 0 ? mapLeaves(plan.config, restore) : plan.config) as Record<string, Value>;
}
