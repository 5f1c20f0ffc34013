import { openRecipe } from "../../codegen/program/open-recipe.ts";
import { groupsOf } from "../../compile/compile.ts";
import { jsonSchemaOf } from "../../compile/json-schema.ts";
import { childPath } from "../../config/paths.ts";
import * as library from "../../index.ts";
import type { Recipe } from "../../recipe/types.ts";
import type { Candidate } from "./candidates.ts";

interface Schema {
  description?: string;
  type?: string | string[];
  properties?: Record<string, Schema>;
  anyOf?: Schema[];
  oneOf?: Schema[];
  enum?: unknown[];
  const?: unknown;
  default?: unknown;
}

/** A recipe's keys, a section at a time. For an override, also its groups, and after `=` the values that are known. */
export async function keyCandidates(
  name: string,
  overrides: readonly string[],
  current: string,
  isOverride: boolean,
): Promise<Candidate[]> {
  const recipe = await openRecipe(name, { library });
  const groups = new Map(isOverride ? Object.entries(groupsOf(recipe)) : []);
  const keys = new Map(keysBelow(schemaOf(recipe, overrides), ""));
  // A sweep's values, and the keys of --zip, are lists with commas.
  const [, typed = "", key = "", equals] = /^((?:[^=]*,)?[+~]*)([^=]*)(=(?:.*,)?)?/s.exec(current) ?? [];
  if (equals) {
    const values = groups.get(key) ?? valuesOf(keys.get(key) ?? {});
    return values.map((value) => ({ word: typed + key + equals + value }));
  }

  const ending = isOverride && typed !== "~" ? "=" : "";
  const matching = [...keys].filter(([path]) => path.startsWith(key));
  const upToDot = (path: string): string => path.slice(0, path.indexOf(".", key.length) + 1);
  const sections = new Set(matching.map(([path]) => upToDot(path)));
  const named = [
    ...[...groups].map(([group, options]) => [group + ending, options.join(" | ")] as const),
    ...matching.map(([path, { description }]) =>
      sections.size > 1 && upToDot(path)
        ? ([upToDot(path), undefined] as const)
        : ([path + ending, description] as const),
    ),
  ];
  return [...new Map(named)].map(([word, description]) => ({ word: typed + word, description }));
}

/** The groups already chosen decide which keys there are. A slip among them should not cost the completion. */
function schemaOf(recipe: Recipe, overrides: readonly string[]): Schema {
  try {
    return jsonSchemaOf(recipe, overrides);
  } catch {
    return jsonSchemaOf(recipe, []);
  }
}

function alternativesOf(schema: Schema): Schema[] {
  return [schema, ...(schema.anyOf ?? schema.oneOf ?? []).flatMap(alternativesOf)];
}

function keysBelow(schema: Schema, path: string): [string, Schema][] {
  const children = alternativesOf(schema).flatMap(({ properties }) => Object.entries(properties ?? {}));
  if (children.length === 0) return path ? [[path, schema]] : [];
  return children.flatMap(([key, child]) => keysBelow(child, childPath(path, key)));
}

function valuesOf(schema: Schema): string[] {
  const values = alternativesOf(schema).flatMap((one) => {
    if ([one.type].flat().includes("boolean") || typeof one.default === "boolean") return [true, false];
    return one.enum ?? (one.const === undefined ? [] : [one.const]);
  });
  return [...new Set(values.map(String))];
}
