import { UsageError } from "../../base/errors.ts";
import { offer } from "../../base/suggest.ts";
import { type Path, splitPath } from "../paths.ts";
import { type PythonKey, pythonKeys } from "../python-keys.ts";
import { isRecord, showValue } from "../values.ts";
import { create } from "./create.ts";
import { evaluateArgument, FOREIGN, type Scope } from "./evaluate.ts";
import { argumentText, findLate, Late } from "./late.ts";
import { parseArgument } from "./parse.ts";
import { upstreamValue } from "./upstream.ts";

/** A scope in which a key may also be asked for without being there. */
export interface ConfigScope extends Scope {
  find(dots: number, keys: Path): unknown;
  /** The keys of the mapping that is written at a path, if one is. Its values are not resolved. */
  keysAt(dots: number, keys: Path): readonly PythonKey[] | undefined;
}

/** The resolvers whose values depend on where the job runs, with the arguments that each accepts if they are few. */
const LATE: Record<string, readonly string[] | undefined> = {
  "oc.env": undefined,
  secret: undefined,
  cluster: undefined,
  now: undefined,
  run: ["dir", "last_checkpoint"],
  project: ["dir"],
  package: ["dir"],
  hydra: ["runtime.output_dir", "runtime.cwd"],
};

const EARLY: Record<string, (args: unknown[], scope: ConfigScope) => unknown> = {
  "oc.select": ([key, fallback = null], scope) => {
    const found = scope.find(...keyOf(key));
    return found === undefined ? fallback : found;
  },
  "oc.decode": ([text], scope) => decode(text, scope),
  "oc.create": ([value]) => create(value),
  "oc.deprecated": ([key], scope) => scope.lookUp(...keyOf(key)),
  "oc.dict.keys": ([key], scope) => scope.keysAt(...keyOf(key)) ?? mapEntries(key, scope, (name) => name),
  "oc.dict.values": ([key], scope) => mapEntries(key, scope, (_name, value) => value),
};

export const resolverNames = [...Object.keys(LATE), ...Object.keys(EARLY)];

/** Calls a built-in resolver at compile time. Gives undefined if there is none for this call. */
export function callBuiltIn(name: string, args: unknown[], source: string, scope: ConfigScope): unknown {
  if (upstreamValue(name, args)) return lateCall(name, args, source);
  if (!resolverNames.includes(name)) return undefined;
  const most = ["oc.env", "oc.select", "oc.deprecated"].includes(name) ? 2 : 1;
  if (args.length === 0 || args.length > most) {
    const count = most === 1 ? "one argument" : "one or two arguments";
    throw new UsageError(
      `gives ${name} ${args.length} arguments, and it takes ${count}. Put text with a comma in quotes.`,
    );
  }
  const early = EARLY[name];
  const readsLateText = name === "oc.decode" ? findLate(args) : name === "oc.create" && args[0] instanceof Late;
  if (early && !readsLateText) return early(args, scope);
  const legal = LATE[name];
  if (legal && !legal.includes(args[0] as string)) {
    if (name === "hydra") return undefined;
    throw new UsageError(`refers to ${source}, which does not exist. ${offer(String(args[0]), legal)}`);
  }
  if (name === "secret" && !/^[A-Za-z_]\w*$/.test(String(args[0]))) {
    throw new UsageError("needs the name of an environment variable as its secret, such as WANDB_API_KEY.");
  }
  return lateCall(name, args, source);
}

/** A call kept for later, with the references in its arguments replaced, so that it means the same anywhere. */
export function lateCall(name: string, args: unknown[], source: string): Late {
  const call = source.includes("${", 2) ? `\${${name}:${args.map(argumentText).join(",")}}` : source;
  const isResult = upstreamValue(name, args)?.value === "result";
  const isText =
    !isResult &&
    name !== "oc.decode" &&
    name !== "oc.create" &&
    source !== "${run:last_checkpoint}" &&
    args[1] !== null;
  return new Late([{ source: call }], isText ? "text" : "any");
}

export function decode(text: unknown, scope: Scope): unknown {
  if (text === null) return null;
  if (typeof text !== "string") throw new UsageError(`gives oc.decode ${showValue(text)}, and it takes only text.`);
  // To OmegaConf, a blank at either end is part of a plain word, and makes it text.
  if (/^[ \t]|[ \t]$/.test(text) && !/[\\$[{'"]/.test(text)) return text;
  return evaluateArgument(parseArgument(text), scope);
}

function keyOf(key: unknown): [dots: number, keys: Path] {
  if (typeof key !== "string")
    throw new UsageError(`gives ${showValue(key)} where a resolver needs the name of a key.`);
  return [key.search(/[^.]|$/), splitPath(key)];
}

function mapEntries(key: unknown, scope: Scope, pick: (name: PythonKey, value: unknown) => unknown): unknown {
  const value = scope.lookUp(...keyOf(key));
  if (isRecord(value)) return pythonKeys(value).map((name) => pick(name, value[String(name)]));
  if (value instanceof Late && value.kind !== "text") return FOREIGN;
  throw new UsageError(`needs ${key} to be a mapping, and it is ${showValue(value)}.`);
}
