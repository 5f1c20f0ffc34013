import type * as z from "zod";
import { UsageError } from "../base/errors.ts";
import { type BuilderMark, builderMark } from "../config/literal.ts";
import { isRecord, toFloat } from "../config/values.ts";
import { checkNameAndSchema } from "./check-options.ts";
import { captureSite, originOf } from "./origins/call-site.ts";
import type { AnyConfig, Instantiation, Reference, Settings, Target } from "./types.ts";

/** Makes a builder of lazy nodes, `{_target_, ...arguments}`, which Python's `instantiate` turns into objects. */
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

/** A number that reaches Python as a float even if it is whole: `float(1)` is `1.0`. */
export function float(value: number): number {
  return toFloat(Number(value)) as number;
}

/** The value of one of the submitter's environment variables, which reaches the job without being stored. */
export function secret(name: string): string & Reference {
  return `\${secret:${name}}`;
}
