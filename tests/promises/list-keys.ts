import * as z from "zod";

/** A line for each key of a schema, such as `launcher.nodes: integer = 1`. A key that must be given has a `!`. */
export function listKeys(schema) {
  return keysBelow(z.toJSONSchema(schema, { io: "input", unrepresentable: "any" }), []);
}

function keysBelow(node, path) {
  const { properties = {}, required = [], additionalProperties, items } = node;
  const own = Object.entries(properties).flatMap(([name, child]) => {
    const mark = required.includes(name) ? "!" : "";
    const preset = "default" in child ? ` = ${JSON.stringify(child.default)}` : "";
    return [`${[...path, name].join(".")}${mark}: ${typeOf(child)}${preset}`, ...keysBelow(child, [...path, name])];
  });
  const variants = (node.anyOf ?? node.oneOf ?? []).flatMap((variant) => {
    const kind = variant.properties?.kind?.const;
    return keysBelow(variant, kind ? [...path, `<${kind}>`] : path);
  });
  const entries = [additionalProperties, items].filter(Boolean).flatMap((entry) => keysBelow(entry, [...path, "*"]));
  return [...own, ...variants, ...entries];
}

function typeOf(node) {
  const { type = "any", anyOf, oneOf, items, prefixItems, additionalProperties } = node;
  if (anyOf ?? oneOf) return [...new Set((anyOf ?? oneOf).map(typeOf))].join(" | ");
  if (node.enum || node.const !== undefined)
    return (node.enum ?? [node.const]).map((each) => JSON.stringify(each)).join(" | ");
  if (prefixItems) return `[${prefixItems.map(typeOf).join(", ")}]`;
  if (items) return `list<${typeOf(items)}>`;
  if (additionalProperties) return `map<${typeOf(additionalProperties)}>`;
  return [type].flat().join(" | ");
}
