import * as z from "zod";
import { launcherSchema } from "../../../schemas/launcher.ts";
import { openExport } from "../../codegen/program/open-recipe.ts";
import { groupsOf } from "../../compile/compile.ts";
import { jsonSchemaOf } from "../../compile/json-schema.ts";
import { childPath } from "../../config/paths.ts";
import * as library from "../../index.ts";
import { isPipeline, pipelineDefinitionOf, recipeIn } from "../../recipe/pipeline.ts";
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

/** What can be overridden, by its dotted name. */
interface Choices {
  groups: Map<string, string[]>;
  keys: Map<string, Schema>;
}

/** The keys of a recipe, of a pipeline, or of one `stage` of a pipeline. For an override, also the config groups. */
export async function keyCandidates(
  { name, stage }: { name: string; stage?: string },
  overrides: readonly string[],
  current: string,
  isOverride: boolean,
): Promise<Candidate[]> {
  const exported = await openExport(name, { library });
  const recipes: [string, Recipe][] =
    isPipeline(exported) && stage === undefined
      ? pipelineDefinitionOf(exported).stages.map((each) => [`${each.name}.`, each.recipe])
      : [["", recipeIn(exported, stage, name)]];
  const choices: Choices = { groups: new Map(), keys: new Map() };
  for (const [prefix, recipe] of recipes) {
    const own = overrides.filter((text) => text.replace(/^[+~]*/, "").startsWith(prefix));
    const schema = schemaOf(
      recipe,
      own.map((text) => text.replace(prefix, "")),
    );
    for (const [key, value] of keysBelow(schema, "")) choices.keys.set(prefix + key, value);
    for (const [group, options] of isOverride ? Object.entries(groupsOf(recipe)) : [])
      choices.groups.set(prefix + group, options);
  }
  return candidatesAmong(choices, current, isOverride);
}

/** Overrides of the `launcher` section alone. */
export function launcherCandidates(current: string): Candidate[] {
  const schema = z.toJSONSchema(launcherSchema, { io: "input" }) as Schema;
  return candidatesAmong({ groups: new Map(), keys: new Map(keysBelow(schema, "launcher")) }, current, true);
}

export async function stageNames(name: string): Promise<string[]> {
  const exported = await openExport(name, { library });
  return isPipeline(exported) ? pipelineDefinitionOf(exported).stages.map((stage) => stage.name) : [];
}

/** Keys are offered a section at a time, and after `=` come the values that are known. */
function candidatesAmong({ groups, keys }: Choices, current: string, isOverride: boolean): Candidate[] {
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

/** The groups already chosen decide which keys there are. A typo among them should not cost the completion. */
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
