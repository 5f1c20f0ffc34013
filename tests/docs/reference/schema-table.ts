import * as z from "zod";
import { code, table } from "./markdown.ts";

export const jsonSchemaOf = (schema) => z.toJSONSchema(schema, { io: "input", unrepresentable: "any" });

/** A JSON Schema's keys by their dotted paths. A section counts too if it has a description. `[]` marks a list's items. */
export function keysIn(section, prefix = "", inheritedImpact = undefined) {
  return Object.entries(section.properties).flatMap(([name, node]) => {
    const [path, impact] = [prefix + name, node.impact ?? inheritedImpact];
    const inner = [node, ...(node.anyOf ?? []), node.items].find((each) => each?.properties);
    if (!inner && !node.description) throw new Error(`The key ${path} has no description in its schema.`);
    const isRequired = section.required?.includes(name);
    const own = node.description ? [{ ...node, path, impact, isRequired }] : [];
    return [...own, ...(inner ? keysIn(inner, `${path}${node.items ? "[]" : ""}.`, impact) : [])];
  });
}

export function keyTable(keys, { withImpact = false, heading = "Key" } = {}) {
  const rows = keys.map((key) => [
    code(key.path),
    typeOf(key),
    "default" in key ? code(JSON.stringify(key.default)) : key.isRequired ? "required" : "",
    ...(withImpact ? [key.impact] : []),
    key.description,
  ]);
  return table([heading, "Type", "Default", ...(withImpact ? ["Impact"] : []), "Meaning"], rows);
}

function typeOf({
  title = "any",
  type = title,
  const: only,
  enum: choices = only && [only],
  anyOf,
  oneOf = anyOf,
  items,
  prefixItems,
}) {
  if (oneOf) return [...new Set(oneOf.map(typeOf))].join(" or ");
  if (choices) return choices.map(code).join(", ");
  if (type === "array") return `list of ${typeOf(prefixItems?.[0] ?? items)}`;
  return [type]
    .flat()
    .map((name) => ({ string: "text", object: "map" })[name] ?? name)
    .join(" or ");
}
