import { bracketed, docComment, keyText, scalarText } from "../source-text.ts";
import type { Helper } from "./helpers.ts";
import type { Limit, Parameter, Shape, Signature, Union } from "./signature.ts";

const ROOM = 80;
const PLAIN = { any: "z.unknown()", null: "z.null()", boolean: "z.boolean()", integer: "z.int()", text: "z.string()" };
const LIMITS: Record<Limit, string> = {
  ge: "min",
  gt: "gt",
  le: "max",
  lt: "lt",
  multiple_of: "multipleOf",
  min_length: "min",
  max_length: "max",
};

/** The source of a signature's zod schema. The helpers that it needs are added to `used`. */
export function schemaText({ parameters, unnamed, open, partial }: Signature, used: Set<Helper>): string {
  const use = (helper: Helper): string => {
    used.add(helper);
    return helper;
  };

  // Defaults stay in Python, so that a plan holds only what the recipe chose.
  function fieldText({ name, type, required, doc, default: fallback }: Parameter): string {
    const isAny = type[0]?.kind === "any";
    const presence = required ? (isAny ? ".nonoptional()" : "") : ".optional()";
    return `${docComment(doc, fallback)}${keyText(name)}: ${unionText(type)}${presence}`;
  }

  function unionText(union: Union): string {
    const shapes = union.length > 1 ? union.filter(({ kind }) => kind !== "null") : union;
    const options = shapes.map(shapeText);
    const text = options.length === 1 ? options[0] : bracketed("z.union([", options, "])", ROOM);
    return `${text}${shapes.length < union.length ? ".nullable()" : ""}`;
  }

  function shapeText(shape: Shape): string {
    const limits = Object.entries(shape.limits ?? {}).map(([name, bound]) => `.${LIMITS[name as Limit]}(${bound})`);
    return (shape.kind === "float" && limits.length > 0 ? "z.number()" : bareText(shape)) + limits.join("");
  }

  function bareText(shape: Shape): string {
    switch (shape.kind) {
      case "float":
        return use("float");
      case "object":
        return use("built");
      case "literal":
        return bracketed("z.literal([", shape.values.map(scalarText), "])", ROOM);
      case "enum": {
        const members = Object.entries(shape.members).map(([name, text]) => `${keyText(name)}: ${scalarText(text)}`);
        return bracketed(`${use("member")}(${scalarText(shape.name)}, {`, members, "})", ROOM);
      }
      case "list":
        return `z.array(${unionText(shape.item)})`;
      case "tuple":
        return bracketed("z.tuple([", shape.items.map(unionText), "])", ROOM);
      case "mapping":
        return `z.record(z.string(), ${unionText(shape.value)})`;
      case "section": {
        const target = shape.target ? [`_target_: z.string().default(${scalarText(shape.target)})`] : [];
        return bracketed("z.strictObject({", [...target, ...shape.parameters.map(fieldText)], "})", 0);
      }
      default:
        return PLAIN[shape.kind];
    }
  }

  const [first, ...rest] = parameters;
  const given = partial && first ? [{ ...first, required: false }, ...rest] : parameters;
  const fields = given.map(fieldText);
  if (unnamed.length > 0) {
    fields.push(`${docComment(`By position: \`${unnamed.join(", ")}\`.`)}_args_: z.array(z.unknown()).optional()`);
  }
  // The type of an object with no keys would refuse this one too.
  if (fields.length === 0) fields.push("_partial_: z.boolean().optional()");
  if (partial) {
    const doc = `Python gets a function that still needs \`${first?.name}\`. Set it to false to pass that to \`instantiate\`.`;
    fields.push(`${docComment(doc)}_partial_: z.boolean().default(true)`);
  }
  let text = bracketed(`z.${open ? "loose" : "strict"}Object({`, fields, "})", 0);
  if (given.some(({ required }) => required)) text = `${use("call")}(${text})`;
  return open && parameters.length > 0 ? `${use("noSlips")}(${text})` : text;
}
