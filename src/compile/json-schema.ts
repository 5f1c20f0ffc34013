import * as z from "zod";
import { launcherSchema } from "../../schemas/launcher.ts";
import { ConfigError, type Problem } from "../config/problems.ts";
import { containerFor, type Field, fieldAt, fieldsBelow, keptField } from "../config/schema/field.ts";
import { type Node, writtenValue } from "../config/tree.ts";
import { definitionOf } from "../recipe/recipe.ts";
import type { Recipe } from "../recipe/types.ts";
import { composerOf } from "./composer.ts";
import { configHas } from "./layers.ts";

/** The JSON Schema of a recipe's config, with the launcher's keys beside it. Overrides matter where they choose groups. */
export function jsonSchemaOf(recipe: Recipe, overrides: readonly string[]): object {
  const definition = definitionOf(recipe);
  const title = definition.source?.name ?? "recipe";
  const problems: Problem[] = [];
  const { draft } = composerOf(definition).compose(overrides, true, problems);
  if (problems.length > 0) throw new ConfigError(title, problems);
  const config = schemaOf(draft.config, draft.field);
  const takesLauncher = config instanceof z.ZodObject && !configHas(draft, "launcher");
  const whole = takesLauncher ? config.extend({ launcher: launcherSchema.optional() }) : config;
  return { title, ...z.toJSONSchema(whole, { io: "input", unrepresentable: "any", override: dropCode }) };
}

/** One zod schema for a node: its own, with those of the builders within it, or else what its literals imply. */
function schemaOf(node: Node, place: Field | undefined): z.ZodType {
  const field = fieldAt(place, node);
  const isTyped = field !== undefined && !field.takes.has("any");
  const container = field && containerFor(field, node);
  if (node.kind !== "mapping" || (isTyped && (container?.type !== "object" || field.containers.length > 1))) {
    if (isTyped) return field.schema;
    const written = writtenValue(node);
    const kind = node.kind === "leaf" && node.keeps ? keptField(node.keeps).schema : z.unknown();
    return (node.kind === "list" ? z.array(z.unknown()) : kind).optional().meta({ ...metaOf(field), default: written });
  }
  const below = fieldsBelow(field, node);
  const shape = [...new Set([...node.entries.keys(), ...below.keys])].map((key) => {
    const child = node.entries.get(key);
    return [key, child ? schemaOf(child, below.of(key)) : below.of(key)?.schema];
  });
  const object = (below.allows("") ? z.looseObject : z.strictObject)(Object.fromEntries(shape)).meta(metaOf(field));
  return field?.takes.has("null") ? object.nullable() : object;
}

function metaOf(field: Field | undefined): z.core.GlobalMeta {
  return { description: field?.description, impact: field?.impact };
}

/** A default that follows other keys by a function has no JSON form. */
function dropCode({ jsonSchema }: { jsonSchema: Record<string, unknown> }): void {
  for (const key of ["follows", "default"]) if (typeof jsonSchema[key] === "function") delete jsonSchema[key];
}
