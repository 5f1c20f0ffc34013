import { UsageError } from "../../base/errors.ts";
import { isInteger, isNumeric, pythonText, readNumber, type Scalar, showValue, toFloat, toInteger } from "../values.ts";

/** The annotation of a dataclass's field, as `recipe bind --hydra` writes it. */
export type FieldType =
  | "any"
  | "int"
  | "float"
  | "bool"
  | "str"
  | "path"
  | { optional: FieldType }
  | { union: FieldType[] }
  | { enum: string; members: Record<string, unknown> }
  | { list: FieldType }
  | { dict: FieldType }
  | { class: string };

export function withoutOptional(type: FieldType): Exclude<FieldType, { optional: unknown }> {
  return typeof type === "object" && "optional" in type ? withoutOptional(type.optional) : type;
}

/** A value as OmegaConf stores it in a field of this type. `field` names the field in the refusal. */
export function convertScalar(value: Scalar, type: FieldType, field: string): Scalar {
  const result = converted(value, type);
  if (result !== undefined) return result;
  throw new UsageError(`${field} takes ${describeType(type)}, not ${showValue(value)}.`);
}

function converted(value: Scalar, type: FieldType): Scalar | undefined {
  if (type === "any") return value;
  if (typeof type === "object" && "optional" in type) return value === null ? null : converted(value, type.optional);
  if (value === null) return undefined;
  if (type === "str") return pythonText(value);
  if (type === "path") return typeof value === "string" ? value : undefined;
  if (type === "int") return integerOf(value);
  if (type === "float") {
    const number = typeof value === "string" ? readNumber(value) : value;
    return isNumeric(number) ? toFloat(Number(number)) : undefined;
  }
  if (type === "bool") return flagOf(value);
  if ("enum" in type) {
    const names = Object.keys(type.members);
    if (isInteger(value)) return names.find((name) => type.members[name] === value);
    return names.find((name) => value === name || value === `${type.enum}.${name}`);
  }
  return "union" in type ? unionMember(value, type.union) : undefined;
}

function integerOf(value: Scalar): number | bigint | undefined {
  if (typeof value !== "string") return isInteger(value) ? value : undefined;
  return /^\s*[+-]?\d(_?\d)*\s*$/.test(value) ? toInteger(value.replaceAll("_", "")) : undefined;
}

function flagOf(value: Scalar): boolean | undefined {
  if (typeof value === "boolean") return value;
  const integer = integerOf(value);
  if (integer !== undefined) return integer !== 0;
  if (/^(yes|y|on|true)$/i.test(String(value))) return true;
  return /^(no|n|off|false)$/i.test(String(value)) ? false : undefined;
}

/** A union converts nothing: the value must have one of its types already. */
function unionMember(value: Scalar, types: FieldType[]): Scalar | undefined {
  const own = isInteger(value) ? "int" : isNumeric(value) ? "float" : typeof value === "boolean" ? "bool" : "str";
  // A default that is a Path or an enum's member is written as text.
  const isText = (type: FieldType) => own === "str" && (type === "path" || typeof type === "object");
  const fits = types.some((type) => type === own || (isText(type) && converted(value, type) !== undefined));
  return fits ? value : undefined;
}

export function describeType(type: FieldType): string {
  const plain = { any: "anything", int: "an integer", float: "a float", bool: "true or false", str: "text" };
  if (typeof type === "string") return type === "path" ? "a path" : plain[type];
  if ("optional" in type) return `${describeType(type.optional)} or null`;
  if ("union" in type) return type.union.map(describeType).join(" or ");
  if ("enum" in type) return `one of ${Object.keys(type.members).join(", ")}`;
  if ("class" in type) return `the keys of ${type.class}`;
  return "list" in type ? "a list" : "a mapping";
}
