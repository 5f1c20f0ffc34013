import { types } from "node:util";
import { UsageError } from "../base/errors.ts";
import { offer } from "../base/suggest.ts";
import { isRecord, showValue } from "../config/values.ts";
import { type CallSite, captureSite, originOf } from "./origins/call-site.ts";

// Recipes are compiled without a type check, so whatever TypeScript would have marked arrives here.

const isText = (value: unknown): boolean => typeof value === "string";
const isFunction = (value: unknown): boolean => typeof value === "function";
const isSchema = (value: unknown): boolean => "_zod" in Object(value);
const listOf = (fits: typeof isText) => (value: unknown) => Array.isArray(value) && value.every(fits);

const SCHEMA = "a zod schema, such as z.object({ ... })";

const SHAPES: Record<string, [fits: (value: unknown) => boolean, wanted: string]> = {
  task: [isRecord, "a call of pythonFunction, pythonScript or command"],
  schema: [isSchema, SCHEMA],
  launcher: [isRecord, "an object, such as { nodes: 2 }"],
  callbacks: [Array.isArray, "a list of calls, such as [finiteLoss()]"],
  groups: [isRecord, "an object, such as { size: { large: { ... } } }"],
  impact: [isRecord, 'an object, such as { "logger.*": "cosmetic" }'],
  rules: [listOf(isFunction), "a list of functions"],
  derive: [(value) => isFunction(value) && !types.isAsyncFunction(value), "a function that is not async"],
  script: [isText, "a path"],
  module: [isText, "a module's name"],
  args: [listOf(isText), "a list of texts"],
  resume: [listOf(isText), "a list of overrides"],
  resolvers: [(value) => isRecord(value) || listOf(isText)(value), "a list of names, or an object of functions"],
  config_name: [(value) => value === null || isText(value), "a name, or null"],
  config_store: [(value) => isText(value) || listOf(isText)(value), "a list of names, or the path of a file"],
};

/** Validates the options of `defineRecipe` and its variants. `own` lists the options that are specific to this one. */
export function checkOptions(maker: string, given: unknown, own: string[], site: CallSite): void {
  if (!isRecord(given))
    throw new UsageError(`${originOf(site, [])}: ${maker} takes an object, not ${showValue(given)}`);
  const known = [...own, "launcher", "callbacks", "groups", "impact", "rules", "derive"];
  for (const [key, value] of Object.entries(given)) {
    const refusal = (reason: string) => new UsageError(`${originOf(site, ["0", key])}: ${reason}`);
    if (!known.includes(key)) throw refusal(`${maker} has no option ${key}. ${offer(key, known)}`);
    const shape = SHAPES[key];
    if (shape && value !== undefined && !shape[0](value)) throw refusal(`${key} must be ${shape[1]}.`);
  }
}

/** Validates the name and the schema that are given to `target` or to `defineCallback`. */
export function checkNameAndSchema(maker: string, name: unknown, schema: unknown): void {
  if (isText(name) && isSchema(schema)) return;
  throw new UsageError(`${originOf(captureSite(), [])}: ${maker} takes a name, and then ${SCHEMA}.`);
}
