import { isRecipeError, UsageError } from "../base/errors.ts";
import { ImportedJson } from "../config/formats/imported-json.ts";
import type { Variables } from "../config/hydra/choice-text.ts";
import type { GroupOverride } from "../config/hydra/defaults-list.ts";
import { environmentOverrides } from "../config/hydra/environment.ts";
import type { Composition, HydraTree } from "../config/hydra/tree.ts";
import { fromLiteral } from "../config/literal.ts";
import { type Override, parseOverride } from "../config/override/parse.ts";
import type { Problem } from "../config/problems.ts";
import { fieldOf, fieldsBelow } from "../config/schema/field.ts";
import { emptyMapping } from "../config/tree.ts";
import { isRecord } from "../config/values.ts";
import { type Callback, isCallback } from "../recipe/callback.ts";
import { type CallSite, originOf } from "../recipe/origins/call-site.ts";
import type { Definition } from "../recipe/recipe.ts";
import { Groups, type WrittenLayer } from "./groups.ts";
import * as layers from "./layers.ts";
import { openTree } from "./open-tree.ts";

export interface Composed {
  draft: layers.Draft;
  /** Set for a Hydra tree, with the overrides of its `hydra` node. */
  hydra?: (Composition & { overrides: Override[] }) | undefined;
}

const composers = new WeakMap<Definition, Composer>();

export function composerOf(definition: Definition): Composer {
  const composer = composers.get(definition) ?? new Composer(definition, openTree(definition));
  composers.set(definition, composer);
  return composer;
}

/** Stacks a recipe's layers, groups and overrides. All but the overrides of values is done once for a sweep. */
export class Composer {
  readonly groups: Groups;
  /** The arguments of `.with()`, less the groups that they declare. */
  private readonly variations: WrittenLayer[];
  private readonly bases = new Map<string, Composed>();
  private imported: ImportedJson | undefined;
  private chosen: { key: string; variables: Variables; overrides: string[] } | undefined;
  private readonly overrides = new Map<string, GroupOverride | Override>();

  constructor(
    private readonly definition: Definition,
    readonly tree?: HydraTree,
  ) {
    const { config, schema, groups } = definition.given;
    const declared = fieldsBelow(schema && fieldOf(schema), emptyMapping("")).keys;
    const groupsIsAKey = declared.includes("groups") || (isRecord(config) && "groups" in config);
    this.groups = new Groups(tree);
    this.groups.declare(groups, originsAt(definition.site, "0", "groups"));
    this.variations = definition.layers.map(({ layer, site, position }) => {
      const origin = originsAt(site, `${position}`);
      if (groupsIsAKey || !isRecord(layer)) return { layer, origin };
      this.groups.declare(layer.groups, originsAt(site, `${position}`, "groups"));
      return { layer: { ...layer, groups: undefined }, origin };
    });
  }

  /** An override that cannot be applied is left out and added to `problems`, so that the rest are still checked. */
  compose(texts: readonly string[], allowMissing: boolean, problems: Problem[]): Composed {
    const { choices, values } = this.sort(texts, problems);
    const key = [allowMissing, ...choices.map(({ from }) => from)].join("\n");
    let composed = this.bases.get(key) ?? this.composeBase(choices, allowMissing);
    this.bases.set(key, composed);
    problems.push(...composed.draft.typos);
    for (const override of values) {
      composed = attempt(override.text, problems, () => this.withValue(composed, override)) ?? composed;
    }
    return composed;
  }

  /** The overrides that choose what these variables choose in the tree's defaults lists. */
  choicesFrom(variables: Variables, texts: readonly string[]): string[] {
    if (!this.tree) return [];
    const { choices } = this.sort(texts, []);
    const key = choices.map(({ from }) => from).join("\n");
    if (this.chosen?.key !== key || this.chosen.variables !== variables) {
      const overrides = environmentOverrides(this.tree, this.inTree(choices), variables);
      this.chosen = { key, variables, overrides };
    }
    return this.chosen.overrides;
  }

  /** The callbacks alone, for which no config is needed. */
  callbacks(texts: readonly string[]): readonly Callback[] {
    const lists = this.stack(this.sort(texts, []).choices).map(({ layer }) => (isRecord(layer) ? layer.callbacks : []));
    return layers.lastOfEachName([this.definition.given.callbacks, ...lists].flat().filter(isCallback));
  }

  private sort(texts: readonly string[], problems: Problem[]): { choices: GroupOverride[]; values: Override[] } {
    const choices: GroupOverride[] = [];
    const values: Override[] = [];
    for (const text of texts) {
      const read = this.overrides.get(text) ?? attempt(text, problems, () => this.read(text));
      if (read && "choice" in read) choices.push(read);
      else if (read) values.push(read);
    }
    return { choices, values };
  }

  private read(text: string): GroupOverride | Override {
    const override = parseOverride(text);
    const read = this.groups.asChoice(override) ?? override;
    this.overrides.set(text, read);
    return read;
  }

  /** The layers in order. Groups come as they were declared, so that the order of arguments changes nothing. */
  private stack(choices: GroupOverride[]): WrittenLayer[] {
    const chosen = new Map(choices.map((choice) => [choice.key, choice]));
    const written = this.variations.map(({ layer }) =>
      typeof layer === "string" ? this.sort([layer], []).choices[0] : undefined,
    );
    const variations = this.variations.flatMap((variation, index) => {
      const choice = written[index];
      if (!choice) return [variation];
      const isLast = [...written, ...choices].findLast((other) => other?.key === choice.key) === choice;
      return isLast ? this.groups.layersOf(choice) : [];
    });
    const last = this.groups.declared.flatMap((name) => chosen.get(name) ?? []);
    return [...variations, ...last.flatMap((choice) => this.groups.layersOf(choice))];
  }

  /** The choices among the tree's groups, after those of `.with()`. */
  private inTree(choices: GroupOverride[]): GroupOverride[] {
    const written = this.sort(
      this.variations.flatMap(({ layer }) => (typeof layer === "string" ? [layer] : [])),
      [],
    );
    return [...written.choices, ...choices].filter(({ key }) => !this.groups.declared.includes(key));
  }

  private composeBase(choices: GroupOverride[], allowMissing: boolean): Composed {
    const { given, site, data } = this.definition;
    const composition = this.tree?.compose(this.inTree(choices), allowMissing);
    const config = composition?.config ?? data ?? fromLiteral(given.config ?? {}, originsAt(site, "0", "config"));
    if (config.kind !== "mapping") throw new UsageError(`${config.from}: config must be an object.`);

    let draft = layers.startDraft(config, given.schema && fieldOf(given.schema));
    draft = layers.withLauncher(draft, given.launcher, originsAt(site, "0", "launcher"));
    draft = layers.withCallbacks(draft, given.callbacks, originOf(site, ["0", "callbacks"]));
    const start: Composed = { draft, hydra: composition && { ...composition, overrides: [] } };
    return this.stack(choices).reduce((composed, layer) => this.withLayer(composed, layer), start);
  }

  private withLayer(composed: Composed, { layer, origin }: WrittenLayer): Composed {
    if (typeof layer !== "string") {
      return { ...composed, draft: this.conformed(layers.withLayer(composed.draft, layer, origin)) };
    }
    const problems: Problem[] = [];
    const [override] = this.sort([layer], problems).values;
    const next =
      override && attempt(layer, problems, () => this.withValue(composed, { ...override, text: origin([]) }));
    if (next) return next;
    throw new UsageError(`${origin([])}: ${layer}: ${problems[0]?.message ?? "a group cannot be chosen here."}`);
  }

  private withValue({ draft, hydra }: Composed, override: Override): Composed {
    if (hydra && override.path[0] === "hydra") {
      return { draft, hydra: { ...hydra, overrides: [...hydra.overrides, override] } };
    }
    const groups = () => [...this.groups.declared, ...(this.tree?.files.subgroups("") ?? [])];
    this.imported ??= new ImportedJson(this.definition.source?.inputs ?? []);
    const config = this.imported.untyped(draft.config);
    const next = layers.withOverride({ ...draft, config }, override, groups);
    if (next.config !== config) this.tree?.files.store?.dataclasses.refuseFrozen(draft.config, override.path);
    return { hydra, draft: this.conformed(next, override.text) };
  }

  /** The draft, checked against the dataclasses of a bound ConfigStore. */
  private conformed(draft: layers.Draft, override?: string): layers.Draft {
    const dataclasses = this.tree?.files.store?.dataclasses;
    return dataclasses ? { ...draft, config: dataclasses.conform(draft.config, override) } : draft;
  }
}

function originsAt(site: CallSite, ...prefix: string[]): layers.Origins {
  return (path) => originOf(site, [...prefix, ...path]);
}

function attempt<T>(text: string, problems: Problem[], step: () => T): T | undefined {
  try {
    return step();
  } catch (error) {
    if (!isRecipeError(error)) throw error;
    problems.push({ path: text, message: error.message });
    return undefined;
  }
}
