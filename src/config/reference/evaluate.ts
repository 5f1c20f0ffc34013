import { UsageError } from "../../base/errors.ts";
import { MAX_FILE_BYTES } from "../limits.ts";
import type { Path } from "../paths.ts";
import { type PythonKey, rememberKeys } from "../python-keys.ts";
import { isInteger, pythonText, readScalar, setKey } from "../values.ts";
import { findLate, Late } from "./late.ts";
import { type Argument, type Interpolation, parseTemplate, type Template } from "./parse.ts";

/** What references mean: while compiling, or while late values are filled. */
export interface Scope {
  /** The value of a key. `dots` counts the leading dots of a relative reference. */
  lookUp(dots: number, keys: Path): unknown;
  call(name: string, args: unknown[], source: string): unknown;
}

/** Stands for whatever depends on something that only Python can resolve. */
export const FOREIGN = new Late([], "foreign");

const templates = new Map<string, Template>();

export function evaluateText(text: string, scope: Scope): unknown {
  let template = templates.get(text);
  if (!template) {
    try {
      template = parseTemplate(text);
    } catch (error) {
      if (!(error instanceof UsageError)) throw error;
      throw new UsageError(`has a malformed reference: ${error.message}. For a literal \${, write \\\${.`);
    }
    templates.set(text, template);
  }
  return evaluate(template, scope);
}

/** A lone reference keeps its value's type. Anything else is text. */
function evaluate(template: Template, scope: Scope): unknown {
  const [first = ""] = template;
  if (template.length <= 1) return typeof first === "string" ? first : interpolate(first, scope);
  const values = template.map((part) => (typeof part === "string" ? part : interpolate(part, scope)));
  return concatenate(values);
}

/** Values as one text, each spelt as Python would. */
export function concatenate(values: unknown[]): string | Late {
  const pieces: Late["pieces"][number][] = [];
  let length = 0;
  for (const value of values) {
    if (!(value instanceof Late) && findLate(value)) {
      throw new UsageError(
        "puts a list or a mapping that holds a late value into text. Refer to its items one by one.",
      );
    }
    for (const piece of value instanceof Late ? value.pieces : [pythonText(value)]) {
      length += typeof piece === "string" ? piece.length : piece.source.length;
      if (length > MAX_FILE_BYTES) throw new UsageError("is over the limit of 16 MiB once its references expand.");
      const last = pieces.at(-1);
      if (typeof piece === "string" && typeof last === "string") pieces[pieces.length - 1] = last + piece;
      else pieces.push(piece);
    }
  }
  if (pieces.every((piece) => typeof piece === "string")) return pieces.join("");
  return new Late(pieces, values.some(isForeign) ? "foreign" : "text");
}

function interpolate(part: Interpolation, scope: Scope): unknown {
  const isPlain = part.kind === "key" && part.keys.every((key) => typeof key === "string");
  const value = isPlain ? scope.lookUp(part.dots, part.keys as string[]) : interpolateNested(part, scope);
  return isForeign(value) ? new Late([{ source: part.source }], "foreign") : value;
}

function interpolateNested(part: Interpolation, scope: Scope): unknown {
  const names = (part.kind === "key" ? part.keys : part.name).map((key) => evaluate([key], scope));
  const args = part.kind === "call" ? part.args.map((argument) => evaluateArgument(argument, scope)) : [];
  if (isForeign(names) || isForeign(args)) return FOREIGN;
  if (findLate(names))
    throw new UsageError(
      `names a key by a late value, in ${part.source}, which cannot be checked. Write the key's name out.`,
    );
  // A nested reference may give several keys at once, as `a.b` does.
  const keys = names.flatMap((name) => pythonText(name).split("."));
  return part.kind === "key" ? scope.lookUp(part.dots, keys) : scope.call(keys.join("."), args, part.source);
}

export function evaluateArgument(argument: Argument, scope: Scope): unknown {
  if (argument.kind === "list") return argument.items.map((item) => evaluateArgument(item, scope));
  if (argument.kind === "dict") {
    const record: Record<string, unknown> = {};
    const keys = new Set<PythonKey>();
    for (const [written, item] of argument.entries) {
      const key = evaluateArgument(written, scope);
      keys.add(isInteger(key) ? key : pythonText(key));
      setKey(record, pythonText(key), evaluateArgument(item, scope));
    }
    rememberKeys(record, [...keys]);
    return record;
  }
  const [first] = argument.parts;
  if (argument.kind === "quoted") return concatenate([evaluate(argument.parts, scope)]);
  return argument.parts.length === 1 && typeof first === "string" ? readScalar(first) : evaluate(argument.parts, scope);
}

function isForeign(value: unknown): boolean {
  return typeof value === "object" && findLate(value, (late) => late.kind === "foreign") !== undefined;
}
