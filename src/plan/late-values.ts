import strftime from "strftime";
import type { Plan } from "../../schemas/plan.ts";
import { isRecipeError, UsageError } from "../base/errors.ts";
import { offer } from "../base/suggest.ts";
import { keyMetaOf } from "../compile/key-meta.ts";
import { pathText } from "../config/paths.ts";
import { ConfigError, type Problem } from "../config/problems.ts";
import { create } from "../config/reference/create.ts";
import { concatenate, evaluateText, FOREIGN, type Scope } from "../config/reference/evaluate.ts";
import { findLate, Late } from "../config/reference/late.ts";
import { decode, lateCall } from "../config/reference/resolvers.ts";
import { mapLeaves, pythonText, showValue } from "../config/values.ts";
import { exactConfig } from "./plan-file.ts";

/** What is known of the place where a job runs. A late value that needs anything else is left as it is written. */
export interface LateContext {
  env?: Record<string, string | undefined> | undefined;
  runDir?: string | undefined;
  projectDir?: string | undefined;
  packageDir?: string | undefined;
  clusterVars?: Record<string, string> | undefined;
  /** A date, or seconds since 1970. */
  now?: Date | number | undefined;
}

/** A plan's string as the text that it stands for, secrets included. */
export function fillLate(text: string, context: LateContext): string {
  return text.includes("${") ? plainText(concatenate([evaluateText(text, scopeOf(context, context.env))])) : text;
}

/** Like `fillLate`, but undefined if a value is missing. That is for the pre-flight to report. */
export function tryFillLate(text: string, context: LateContext): string | undefined {
  try {
    return fillLate(text, context);
  } catch (error) {
    if (!isRecipeError(error)) throw error;
    return undefined;
  }
}

/** The names of the secrets that a plan needs. */
export function secretsOf(plan: Plan): string[] {
  const names = new Set<string>();
  const call: Scope["call"] = (name, args, source) => {
    if (name === "secret") names.add(String(args[0]));
    return lateCall(name, args, source);
  };
  mapLeaves([plan.config, plan.task, plan.launcher], (leaf) => {
    if (typeof leaf === "string" && leaf.includes("secret")) evaluateText(leaf, { lookUp: () => FOREIGN, call });
  });
  return [...names].sort();
}

/** The environment variables that these plans read. */
export function variablesOf(plans: readonly Plan[]): string[] {
  const text = plans.map(({ config, task, launcher }) => JSON.stringify([config, task, launcher])).join();
  return [...new Set([...text.matchAll(/oc\.env:\s*'?([A-Za-z_]\w*)/g)].map(([, name]) => name as string))];
}

/** Throws one error for every late value that the context shows cannot be filled. Secrets are this process's. */
export function checkLateValues(plan: Plan, context: LateContext): void {
  fillPlan(plan, context, context.env ?? process.env, plan.task?.kind === "hydra");
}

/** The plan with all that the context knows filled in, secrets excepted, and literal text unescaped. It is for reading. */
export function resolvedPlan(plan: Plan, context: LateContext): Plan {
  return fillPlan({ ...plan, config: exactConfig(plan) }, context, undefined, false);
}

function fillPlan(plan: Plan, context: LateContext, secrets: LateContext["env"], lazyConfig: boolean): Plan {
  const problems: Problem[] = [];
  const fill = (data: unknown, prefix: string[], scope: Scope): unknown =>
    mapLeaves(data, (leaf, path) => {
      if (typeof leaf !== "string" || !leaf.includes("${")) return leaf;
      try {
        return mapLeaves(evaluateText(leaf, scope), (value) => (value instanceof Late ? plainText(value) : value));
      } catch (error) {
        if (!isRecipeError(error)) throw error;
        const key = pathText([...prefix, ...path]);
        const from = keyMetaOf(plan, key)?.origins.at(-1)?.from;
        problems.push({ path: key, value: showValue(leaf), from, message: error.message });
        return leaf;
      }
    });
  const launcher = fill(plan.launcher, ["launcher"], scopeOf(context, secrets)) as Plan["launcher"];
  // The worker sets the launcher's variables before it fills the rest.
  const added = Object.entries(launcher.env ?? {}).map(([name, value]) => [name, String(value)]);
  const env = context.env && added.length > 0 ? { ...context.env, ...Object.fromEntries(added) } : context.env;
  const task = fill(plan.task, ["task"], scopeOf({ ...context, env }, secrets)) as Plan["task"];
  // A Hydra program looks a variable up only if it reads that key, and may set it first.
  const configScope = scopeOf({ ...context, env: lazyConfig ? undefined : env }, secrets);
  const config = fill(plan.config, [], configScope) as Plan["config"];
  if (problems.length > 0) throw new ConfigError(plan.recipe, problems);
  return { ...plan, config, task, launcher };
}

function scopeOf(context: LateContext, secrets: LateContext["env"]): Scope {
  const { env, clusterVars, now, runDir, projectDir, packageDir } = context;
  const folders = new Map([
    ["run:dir", runDir],
    ["hydra:runtime.output_dir", runDir],
    ["project:dir", projectDir],
    ["hydra:runtime.cwd", projectDir],
    ["package:dir", packageDir],
  ]);
  function fill(name: string, args: unknown[]): unknown {
    const [first, fallback] = args;
    const key = pythonText(first);
    if (findLate(first)) return undefined;
    if (name === "oc.decode") return decode(first, scope);
    if (name === "oc.create") return create(first);
    if (name === "now" && now !== undefined)
      return formatTime(key, typeof now === "number" ? new Date(now * 1000) : now);
    if (name === "secret" && secrets) return own(secrets, key) ?? refuse(`needs the secret ${key}. Export it first.`);
    if (name === "oc.env" && env) {
      if (own(env, key) !== undefined) return env[key];
      if (fallback !== undefined) return fallback === null ? null : concatenate([fallback]);
      refuse(`needs the environment variable ${key}. Set it, or give a default as \${oc.env:${key},DEFAULT}.`);
    }
    if (name === "cluster" && clusterVars) {
      const advice = `Add it to the cluster's vars in recipe.yaml. ${offer(key, Object.keys(clusterVars))}`;
      return own(clusterVars, key) ?? refuse(`needs a cluster with the variable ${key}. ${advice}`);
    }
    return folders.get(`${name}:${key}`);
  }
  const scope: Scope = {
    lookUp: () => FOREIGN,
    call(name, args, source) {
      const value = fill(name, args);
      return value === undefined ? lateCall(name, args, source) : value;
    },
  };
  return scope;
}

/** Python's `%f` is the microseconds, which the library does not know. */
function formatTime(format: string, time: Date): string {
  return strftime(
    format.replace(/%[%f]/g, (code) => (code === "%f" ? "%L000" : code)),
    time,
  );
}

function own(record: Record<string, string | undefined>, key: string): string | undefined {
  return Object.hasOwn(record, key) ? record[key] : undefined;
}

function refuse(message: string): never {
  throw new UsageError(message);
}

function plainText(value: string | Late): string {
  return typeof value === "string"
    ? value
    : value.pieces.map((piece) => (typeof piece === "string" ? piece : piece.source)).join("");
}
