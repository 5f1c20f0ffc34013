import type * as z from "zod";
import { UsageError } from "../base/errors.ts";
import { type BuilderMark, builderMark } from "../config/literal.ts";
import { isRecord, toFloat } from "../config/values.ts";
import { checkNameAndSchema } from "./check-options.ts";
import { captureSite, originOf } from "./origins/call-site.ts";
import type { AnyConfig, Instantiation, Reference, Settings, Target } from "./types.ts";

/**
 * Makes a builder for the Python class or function with this dotted name. Calling the builder returns the config
 * section `{ _target_: name, ...args }`, which `schema` checks at compile time. The object itself is created later, in
 * Python, by `instantiate`.
 */
export function target<Schema extends z.ZodType>(
  name: string,
  schema: Schema,
): (args?: Settings<z.output<Schema> & Instantiation, AnyConfig>) => Target<z.output<Schema>> {
  checkNameAndSchema("target", name, schema);
  return markBuilder((args?: object) => {
    const site = captureSite();
    if (args !== undefined && !isRecord(args)) {
      throw new UsageError(`${originOf(site, [])}: the builder of ${name} takes an object of named arguments.`);
    }
    const mark: BuilderMark = { schema, origin: (path) => originOf(site, ["0", ...path]) };
    return { _target_: name, ...args, [builderMark]: mark } as unknown as Target<z.output<Schema>>;
  });
}

/** So that a builder that was not called is told from a function of the config. */
export function markBuilder<Builder extends object>(builder: Builder): Builder {
  return Object.assign(builder, { [builderMark]: true });
}

/** Marks a number as a float, so that `float(1)` reaches Python as `1.0` and not as `1`. */
export function float(value: number): number {
  return toFloat(Number(value)) as number;
}

/**
 * Refers to an environment variable of the shell that launches the run. Its value reaches the job, and is not stored in
 * the plan or the run folder.
 */
export function secret(name: string): string & Reference {
  return `\${secret:${name}}`;
}
