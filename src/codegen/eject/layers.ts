import { launcherSchema } from "../../../schemas/launcher.ts";
import { isRecipeError } from "../../base/errors.ts";
import { composerOf } from "../../compile/composer.ts";
import { type Draft, launcherPrefix } from "../../compile/layers.ts";
import { parseOverride } from "../../config/override/parse.ts";
import { checkScalar } from "../../config/schema/check.ts";
import { type Field, fieldOf, fieldsBelow } from "../../config/schema/field.ts";
import { childOf, childrenOf, DEFAULT, type Node } from "../../config/tree.ts";
import { Float, isRecord, setKey } from "../../config/values.ts";
import { definitionOf } from "../../recipe/recipe.ts";
import type { Recipe } from "../../recipe/types.ts";

/** An argument of `.with()`: values, or the text of an override that values cannot express. */
export type Step = Record<string, unknown> | string;

/**
 * The arguments of `.with()` that do what the overrides do. Each override becomes plain values if those give the same
 * config and `accepts` agrees, and otherwise stays text: a group's option, a deletion, a change within a builder's list.
 */
export function stepsFor(recipe: Recipe, overrides: readonly string[], accepts: (steps: Step[]) => boolean): Step[] {
  const choices = choicesAmong(recipe, overrides);
  const applied = [...choices];
  let steps: Step[] = [...choices];
  for (const text of overrides.filter((override) => !choices.includes(override))) {
    applied.push(text);
    const wanted = draftOf(recipe, applied);
    const layer = layerOf(wanted, text);
    const last = steps.at(-1);
    const joined = isRecord(last) ? [[...steps.slice(0, -1), merged(last, layer) as Step]] : [];
    const candidates = layer ? [...joined, [...steps, layer]] : [];
    steps = candidates.find((one) => gives(recipe, one, wanted) && accepts(one)) ?? [...steps, text];
  }
  return steps;
}

/** In the order in which the compiler applies them, which for groups written in TypeScript is that of the recipe. */
function choicesAmong(recipe: Recipe, overrides: readonly string[]): string[] {
  const { groups } = composerOf(definitionOf(recipe));
  const choices = overrides.flatMap((text) => groups.asChoice(parseOverride(text)) ?? []);
  const place = ({ key }: { key: string }) => groups.declared.indexOf(key);
  return choices.sort((a, b) => place(a) - place(b)).map(({ from }) => from);
}

function draftOf(recipe: Recipe, overrides: readonly string[]): Draft {
  return composerOf(definitionOf(recipe)).compose(overrides, true, []).draft;
}

/** The values that one override set. */
function layerOf(draft: Draft, text: string): Record<string, unknown> | undefined {
  const config = setBy(text, draft.config, draft.field);
  const launcher = setBy(text, draft.launcher, fieldOf(launcherSchema));
  const placed = launcher && launcherPrefix(draft).reduceRight((inner: unknown, key) => ({ [key]: inner }), launcher);
  return (placed ?? config) as Record<string, unknown> | undefined;
}

function setBy(text: string, node: Node, field: Field | undefined): unknown {
  if (node.from === text) return literalOf(node, field);
  const below = fieldsBelow(field, node);
  const changes = [...childrenOf(node)].map(([key, child]) => [key, setBy(text, child, below.of(key))] as const);
  const changed = changes.filter(([, value]) => value !== undefined);
  return changed.length > 0 ? Object.fromEntries(changed) : undefined;
}

function literalOf(node: Node, field: Field | undefined): unknown {
  if (node.kind === "leaf") return typeof node.value === "function" ? null : plainest(node.value, field);
  const below = fieldsBelow(field, node);
  if (node.kind === "list") return node.items.map((item, index) => literalOf(item, below.of(String(index))));
  const chosen = [...node.entries].filter(([, child]) => child.from !== DEFAULT);
  return Object.fromEntries(chosen.map(([key, child]) => [key, literalOf(child, below.of(key))]));
}

/** `float(1)` is needed only where no schema decides between `1` and `1.0`. */
function plainest(value: unknown, field: Field | undefined): unknown {
  if (!(value instanceof Float) || !Number.isSafeInteger(value.value)) return value;
  const read = (one: unknown) => orUndefined(() => checkScalar(one, field, false) instanceof Float);
  return read(value) === read(value.value) ? value.value : value;
}

function merged(base: unknown, over: unknown): unknown {
  if (!isRecord(base) || !isRecord(over)) return over;
  const result = { ...base };
  for (const [key, value] of Object.entries(over)) setKey(result, key, merged(result[key], value));
  return result;
}

function gives(recipe: Recipe, steps: Step[], wanted: Draft): boolean {
  const draft = orUndefined(() => draftOf(recipe.with(...(steps as string[])), []));
  return draft?.typos.length === 0 && same(draft.config, wanted.config) && same(draft.launcher, wanted.launcher);
}

/** Whether two trees hold the same, before their references resolve. */
function same(a: Node, b: Node | undefined): boolean {
  if (a.kind === "leaf") return b?.kind === "leaf" && Object.is(a.value?.valueOf(), b.value?.valueOf());
  if (a.kind !== b?.kind || (a.kind === "mapping" && b.kind === "mapping" && a.schema !== b.schema)) return false;
  const children = [...childrenOf(a)];
  return children.length === [...childrenOf(b)].length && children.every(([key, one]) => same(one, childOf(b, key)));
}

function orUndefined<T>(step: () => T): T | undefined {
  try {
    return step();
  } catch (error) {
    if (isRecipeError(error)) return undefined;
    throw error;
  }
}
