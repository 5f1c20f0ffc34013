import { existsSync } from "node:fs";
import { dirname, resolve } from "node:path";
import { isRecipeError, UsageError } from "../config/errors.ts";
import type { GroupOverride } from "../config/hydra/defaults-list.ts";
import { type Composition, HydraTree } from "../config/hydra/tree.ts";
import { fromLiteral } from "../config/literal.ts";
import { type Override, parseOverride } from "../config/override/parse.ts";
import { isSweep, type Written } from "../config/override/written.ts";
import type { Problem } from "../config/problems.ts";
import { fieldOf } from "../config/schema/field.ts";
import { offer } from "../config/suggest.ts";
import { isRecord } from "../config/values.ts";
import { originName, originOf } from "./call-site.ts";
import {
  configHas,
  type Draft,
  type Origins,
  startDraft,
  withCallbacks,
  withLauncher,
  withLayer,
  withOverride,
} from "./layers.ts";
import { findProject } from "./places.ts";
import type { Definition } from "./recipe.ts";

export interface Composed {
  draft: Draft;
  /** Set for a Hydra tree, with the overrides of its `hydra` node. */
  hydra?: Composition & { overrides: Override[] };
}

type Option = { layer: unknown; origin: Origins };

const composers = new WeakMap<Definition, Composer>();

export function composerOf(definition: Definition): Composer {
  const composer = composers.get(definition) ?? new Composer(definition);
  composers.set(definition, composer);
  return composer;
}

/** Stacks a recipe's layers, groups and overrides. All but the overrides of values is done once for a sweep. */
export class Composer {
  readonly tree: HydraTree | undefined;
  /** The groups that are written in TypeScript. */
  private readonly groups = new Map<string, Map<string, Option>>();
  private readonly bases = new Map<string, Composed>();

  constructor(private readonly definition: Definition) {
    const { given, hydra, site, layers, source, root } = definition;
    this.addGroups(given.groups, (path) => originOf(site, ["0", "groups", ...path]));
    for (const { layer, site, position } of layers) {
      if (this.holdsGroups(layer))
        this.addGroups(layer.groups, (path) => originOf(site, [`${position}`, "groups", ...path]));
    }
    if (!hydra) return;
    const project = source?.project ?? findProject().dir;
    const starts = [project, root ?? project, source ? dirname(source.file) : "."];
    const candidates = starts.map((start) => resolve(start, hydra.config));
    const file = candidates.find((candidate) => existsSync(candidate));
    if (!file) {
      throw new UsageError(
        `${originOf(site, ["0", "config"])}: there is no file ${hydra.config} in the project, ${project}.`,
      );
    }
    this.tree = new HydraTree(file, project, (path) => originName(path, root ?? project));
  }

  allGroups(): Record<string, string[]> {
    const written = [...this.groups].map(([name, options]) => [name, [...options.keys()]]);
    return { ...this.tree?.groups(), ...Object.fromEntries(written) };
  }

  optionsOf(group: string): string[] | undefined {
    const written = this.groups.get(group);
    return written ? [...written.keys()] : this.tree?.files.options(group);
  }

  /** An override that cannot be applied is left out and added to `problems`, so that the rest are still checked. */
  compose(texts: readonly string[], allowMissing: boolean, problems: Problem[]): Composed {
    const attempt = (text: string, step: () => void): void => {
      try {
        step();
      } catch (error) {
        if (!isRecipeError(error)) throw error;
        problems.push({ path: text, message: error.message });
      }
    };
    const choices: GroupOverride[] = [];
    const values: Override[] = [];
    for (const text of texts) {
      attempt(text, () => {
        const override = parseOverride(text);
        const choice = this.asChoice(override);
        if (choice) choices.push(choice);
        else values.push(override);
      });
    }
    const key = [allowMissing, ...choices.map(({ from }) => from)].join("\n");
    const base = this.bases.get(key) ?? this.composeBase(choices, allowMissing);
    this.bases.set(key, base);
    let composed = base;
    for (const override of values) {
      attempt(override.text, () => {
        composed = this.withValue(composed, override);
      });
    }
    return composed;
  }

  private composeBase(choices: GroupOverride[], allowMissing: boolean): Composed {
    const { given, site, layers } = this.definition;
    const at =
      (key: string): Origins =>
      (path) =>
        originOf(site, ["0", key, ...path]);
    const steps = layers.map(({ layer, site, position }) => {
      const origin: Origins = (path) => originOf(site, [`${position}`, ...path]);
      const override =
        typeof layer === "string"
          ? located(origin([]), () => ({ ...parseOverride(layer), text: origin([]) }))
          : undefined;
      return { layer, origin, override, choice: override && located(origin([]), () => this.asChoice(override)) };
    });
    const isWritten = ({ key }: GroupOverride) => this.groups.has(key);
    const inTree = [...steps.flatMap(({ choice }) => choice ?? []), ...choices].filter((choice) => !isWritten(choice));
    const composition = this.tree?.compose(inTree, allowMissing);
    const config = composition?.config ?? fromLiteral(given.config ?? {}, at("config"));
    if (config.kind !== "mapping") throw new UsageError(`${config.from}: config must be an object.`);

    let draft = startDraft(config, given.schema && fieldOf(given.schema));
    draft = withCallbacks(withLauncher(draft, given.launcher, at("launcher")), given.callbacks, at("callbacks")([]));
    let composed: Composed = { draft, hydra: composition && { ...composition, overrides: [] } };
    const chosen = new Map(choices.map((choice) => [choice.key, choice]));
    for (const { layer, origin, override, choice } of steps) {
      const before = composed;
      if (choice) composed = chosen.has(choice.key) ? before : this.withChoice(before, choice);
      else if (override) composed = located(origin([]), () => this.withValue(before, override));
      else {
        const changes =
          this.holdsGroups(layer) && !configHas(before.draft, "groups") ? { ...layer, groups: undefined } : layer;
        composed = { ...before, draft: withLayer(before.draft, changes, origin) };
      }
    }
    // In the order in which groups are declared, so that the order of arguments changes nothing.
    return [...this.groups.keys()].flatMap((name) => chosen.get(name) ?? []).reduce(this.withChoice, composed);
  }

  private readonly withChoice = (composed: Composed, { key, action, choice }: GroupOverride): Composed => {
    const names = action === "delete" || choice === null ? [] : [choice].flat();
    const options = names.flatMap((name) => this.groups.get(key)?.get(name) ?? []);
    return {
      ...composed,
      draft: options.reduce((draft, { layer, origin }) => withLayer(draft, layer, origin), composed.draft),
    };
  };

  private withValue(composed: Composed, override: Override): Composed {
    const { draft, hydra } = composed;
    const groups = () => Object.keys(this.allGroups());
    if (override.package !== undefined || override.key.includes("/")) {
      throw new UsageError(`there is no group ${override.key}. ${offer(override.key, groups())}`);
    }
    if (hydra && override.path[0] === "hydra")
      return { draft, hydra: { ...hydra, overrides: [...hydra.overrides, override] } };
    const asGroup = override.path.join("/");
    if (
      override.path.length > 1 &&
      override.value?.kind === "scalar" &&
      this.optionsOf(asGroup)?.includes(override.value.source)
    ) {
      throw new UsageError(`${asGroup} is a group, and is written with a slash: ${asGroup}=${override.value.source}`);
    }
    return { hydra, draft: withOverride(draft, override, groups) };
  }

  /** The override as a choice from a group, if it is one. */
  private asChoice({ key, package: destination, action, value, text }: Override): GroupOverride | undefined {
    const isHydras = this.tree !== undefined && key.startsWith("hydra/");
    const options = key.includes(".") ? undefined : this.optionsOf(key);
    if ((!options && !isHydras) || value?.kind === "dict" || isSweep(value)) return undefined;
    if (destination !== undefined && this.groups.has(key)) throw new UsageError(`the group ${key} takes no @package.`);
    const nameOf = (item: Written): string => {
      const name = item.kind === "scalar" ? (item.bare ?? String(item.value)) : item.source;
      const exists = options?.includes(name) || (!this.groups.has(key) && this.tree?.files.load(`${key}/${name}`));
      if (exists || isHydras || name.includes("${")) return name;
      throw new UsageError(`the group ${key} has no option ${name}. ${offer(name, options ?? [])}`);
    };
    const isNone = !value || (value.kind === "scalar" && value.value === null);
    const choice = isNone ? null : value.kind === "list" ? value.items.map(nameOf) : nameOf(value);
    return { action, key: destination === undefined ? key : `${key}@${destination || "_global_"}`, choice, from: text };
  }

  /** Whether a layer's `groups` key declares groups, and is not a key of the config. */
  private holdsGroups(layer: unknown): layer is { groups: unknown } {
    const { config, schema } = this.definition.given;
    const declared = schema
      ? fieldOf(schema).containers.flatMap((one) => (one.type === "object" ? [one.shape] : []))
      : [];
    return (
      isRecord(layer) &&
      isRecord(layer.groups) &&
      ![config, ...declared].some((keys) => isRecord(keys) && "groups" in keys)
    );
  }

  private addGroups(groups: unknown, origin: Origins): void {
    for (const [group, options] of Object.entries(groups ?? {})) {
      if (!isRecord(options)) throw new UsageError(`${origin([group])}: a group maps each option's name to a layer.`);
      const known = this.groups.get(group) ?? new Map<string, Option>();
      for (const [name, layer] of Object.entries(options)) {
        known.set(name, { layer, origin: (path) => origin([group, name, ...path]) });
      }
      this.groups.set(group, known);
    }
  }
}

function located<T>(from: string, step: () => T): T {
  try {
    return step();
  } catch (error) {
    throw isRecipeError(error) ? new UsageError(`${from}: ${error.message}`) : error;
  }
}
