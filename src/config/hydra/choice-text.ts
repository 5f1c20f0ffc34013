import { UsageError } from "../../base/errors.ts";
import { evaluateText } from "../reference/evaluate.ts";
import { findLate } from "../reference/late.ts";
import { type ConfigScope, callBuiltIn } from "../reference/resolvers.ts";
import { MISSING, pythonText } from "../values.ts";
import type { Choice } from "./entries.ts";

export type Variables = Readonly<Record<string, string | undefined>>;

export interface Interpolated {
  /** `???` if it needs a variable that is not set. */
  name: string | null;
  /** The variables that it asked for. */
  read: string[];
}

/** The name that an entry of a defaults list stands for, such as `${model}_${data}` or `${oc.env:SITE,lab}`. */
export function interpolateName(
  text: string,
  from: string,
  choices: ReadonlyMap<string, Choice>,
  variables: Variables,
): Interpolated {
  const read: string[] = [];
  if (!text.includes("${")) return { name: text, read };
  const refuse = (what: string): never => {
    const known = `the choices of groups (${[...choices.keys()].join(", ")}) and to oc.env`;
    throw new UsageError(`${from}: a defaults list can refer only to ${known}, not to ${what}.`);
  };
  const scope: ConfigScope = {
    find: (_dots, keys) => choices.get(keys.join(".")),
    lookUp: (_dots, keys) => choices.get(keys.join(".")) ?? refuse(keys.join(".")),
    keysAt: () => undefined,
    call(name, args, source) {
      if (name !== "oc.env") {
        const value = callBuiltIn(name, args, source, scope);
        return value === undefined || findLate(value) ? refuse(source) : value;
      }
      const [variable, fallback] = [pythonText(args[0]), args[1]];
      read.push(variable);
      const value = variables[variable] ?? (fallback === undefined ? MISSING : fallback);
      return value === null ? null : pythonText(value);
    },
  };
  const value = evaluateText(text, scope);
  const name = value === null ? null : pythonText(value);
  return { name: name?.includes(MISSING) ? MISSING : name, read };
}
