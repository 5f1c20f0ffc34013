import { UsageError } from "../base/errors.ts";
import { offer } from "../base/suggest.ts";
import type { GroupOverride } from "../config/hydra/defaults-list.ts";
import type { HydraTree } from "../config/hydra/tree.ts";
import type { Override } from "../config/override/parse.ts";
import { isSweep, type Written } from "../config/override/written.ts";
import { isRecord } from "../config/values.ts";
import type { Origins } from "./layers.ts";

export interface WrittenLayer {
  layer: unknown;
  origin: Origins;
}

/** A recipe's groups: those written in TypeScript, and the folders of its Hydra tree. */
export class Groups {
  private readonly written = new Map<string, Map<string, WrittenLayer>>();

  constructor(private readonly tree: HydraTree | undefined) {}

  declare(groups: unknown, origin: Origins): void {
    for (const [group, options] of Object.entries(groups ?? {})) {
      if (!isRecord(options)) throw new UsageError(`${origin([group])}: a group maps each option's name to a layer.`);
      const known = this.written.get(group) ?? new Map<string, WrittenLayer>();
      for (const [name, layer] of Object.entries(options)) {
        known.set(name, { layer, origin: (path) => origin([group, name, ...path]) });
      }
      this.written.set(group, known);
    }
  }

  /** The groups that are written in TypeScript, in the order of their declaration. */
  get declared(): string[] {
    return [...this.written.keys()];
  }

  all(): Record<string, string[]> {
    return {
      ...this.tree?.groups(),
      ...Object.fromEntries(this.declared.map((name) => [name, this.optionsOf(name) ?? []])),
    };
  }

  optionsOf(group: string): string[] | undefined {
    const written = this.written.get(group);
    return written ? [...written.keys()] : this.tree?.files.options(group);
  }

  /** The layers that a choice from a declared group brings. */
  layersOf({ key, action, choice }: GroupOverride): WrittenLayer[] {
    const names = action === "delete" || choice === null ? [] : [choice].flat();
    return names.flatMap((name) => this.written.get(key)?.get(name) ?? []);
  }

  /** The override as a choice from a group, if it is one. */
  asChoice({ key, package: destination, action, value, text }: Override): GroupOverride | undefined {
    if (value?.kind === "dict" || isSweep(value)) return undefined;
    const isDeclared = this.written.has(key);
    const isHydras = this.tree !== undefined && key.startsWith("hydra/");
    const options = this.optionsOf(key.replaceAll(".", "/"));
    if (key.includes(".") && value?.kind === "scalar" && options?.includes(value.source)) {
      const group = key.replaceAll(".", "/");
      throw new UsageError(`${group} is a group, and is written with a slash: ${group}=${value.source}`);
    }
    // A folder of data or code may share its name with a key.
    const isGroup = !key.includes(".") && options && (options.length > 0 || this.tree?.holdsConfigs(key));
    if (!isGroup && !isHydras) {
      if (destination === undefined && !key.includes("/")) return undefined;
      throw new UsageError(`there is no group ${key}. ${offer(key, Object.keys(this.all()))}`);
    }
    if (destination !== undefined && isDeclared)
      throw new UsageError(`the group ${key} takes no @package. Only the groups of a Hydra tree do.`);

    const nameOf = (item: Written): string => {
      const name = item.kind === "scalar" ? (item.bare ?? String(item.value)) : item.source;
      const inTree = !isDeclared && (isHydras || name.includes("${") || this.tree?.files.load(`${key}/${name}`));
      if (inTree || options?.includes(name)) return name;
      throw new UsageError(`the group ${key} has no option ${name}. ${offer(name, options ?? [])}`);
    };
    const isNone = !value || (value.kind === "scalar" && value.value === null);
    const choice = isNone ? null : value.kind === "list" ? value.items.map(nameOf) : nameOf(value);
    return { action, key: destination === undefined ? key : `${key}@${destination || "_global_"}`, choice, from: text };
  }
}
