import { launcherSchema } from "../../schemas/launcher.ts";
import { UsageError } from "../base/errors.ts";
import { nearest } from "../base/suggest.ts";
import { type Path, pathText, splitPath } from "../config/paths.ts";
import type { Problem, Setting } from "../config/problems.ts";
import { FOREIGN } from "../config/reference/evaluate.ts";
import { findLate } from "../config/reference/late.ts";
import { resolverNames } from "../config/reference/resolvers.ts";
import { Resolver } from "../config/resolve.ts";
import { fieldOf } from "../config/schema/field.ts";
import { Slot } from "../config/slot.ts";
import { isRecord, withoutFloats } from "../config/values.ts";
import type { Definition } from "../recipe/recipe.ts";
import type { Composed } from "./composer.ts";
import type { HydraNode } from "./hydra-node.ts";
import { launcherPart, launcherPrefix } from "./layers.ts";

/** One compilation's config and launcher, as their references resolve. */
export class Resolution {
  readonly config: Slot;
  readonly launcher: Slot;
  /** The `hydra` node, where the recipe has `hydra_settings`. */
  readonly hydra: Slot | undefined;
  readonly resolver: Resolver;
  /** The config's references to keys that do not exist, which a Hydra program may never read. */
  readonly dangling: Problem[] = [];

  constructor(
    readonly definition: Definition,
    readonly composed: Composed,
    private readonly allowMissing: boolean,
    readonly settings?: HydraNode,
  ) {
    const { draft } = composed;
    this.config = new Slot(draft.config, draft.field, "");
    this.launcher = new Slot(draft.launcher, fieldOf(launcherSchema), pathText(launcherPrefix(draft)));
    this.hydra = settings && new Slot(settings.node, undefined, "hydra");
    const resumed = (definition.hydra?.resume ?? []).map((text) => `${/^\+*([^=]*)/.exec(text)?.[1]}.`);
    this.resolver = new Resolver({
      isOpen: (slot) => this.runsHydra && resumed.some((key) => key.startsWith(`${slot.path}.`)),
      locate: (path) => this.locate(path),
      callOther: (name, args, source) => this.callOther(name, args, source),
      keepsDangling: (slot, message) => this.keepsDangling(slot, message),
      allowMissing: allowMissing || this.runsHydra,
    });
  }

  /** Whether the task is a Hydra program, which resolves for itself whatever is left. */
  get runsHydra(): boolean {
    return (this.definition.hydra?.script ?? this.definition.hydra?.module) !== undefined;
  }

  slotAt(path: Path): Slot | undefined {
    const [section, keys] = this.locate(path);
    return keys.reduce<Slot | undefined>((slot, key) => slot?.child(key), section);
  }

  /** A key's value and origin, if it is set. */
  settingAt(path: string): Setting | undefined {
    const slot = this.slotAt(splitPath(path));
    return slot && this.resolver.settingOf(slot);
  }

  /** The paths in the config whose last key is an integer, if there are any. */
  integerKeyPaths(): string[][] | undefined {
    const { integerKeys } = this.resolver;
    const within = (value: unknown, path: string[]): string[][] =>
      Object.entries(Array.isArray(value) || isRecord(value) ? value : {}).flatMap(([key, item]) => [
        ...(integerKeys.get(value)?.has(key) ? [[...path, key]] : []),
        ...within(item, [...path, key]),
      ]);
    const paths = integerKeys.size > 0 ? within(this.config.value, []) : [];
    return paths.length > 0 ? paths.sort() : undefined;
  }

  private locate(path: Path): [Slot, Path] {
    if (this.hydra && path[0] === "hydra") return [this.hydra, path.slice(1)];
    const prefix = launcherPart(this.composed.draft, path);
    return prefix ? [this.launcher, path.slice(prefix.length)] : [this.config, path];
  }

  private keepsDangling(slot: Slot, message: string): boolean {
    if (!this.hydra || !slot.parent || slot.root === this.launcher) return false;
    // Hydra adds most of its own keys in the job.
    if (slot.root === this.hydra && /^refers to (hydra)?\./.test(message)) return true;
    if (this.runsHydra) this.dangling.push({ path: slot.path, from: slot.written.from, message });
    return this.runsHydra;
  }

  private callOther(name: string, args: unknown[], source: string): unknown {
    const { resolvers } = this.definition.hydra ?? {};
    const choice = /^runtime\.choices\.(.+)/.exec(name === "hydra" ? String(args[0]) : "")?.[1];
    const choices = this.composed.hydra?.choices ?? {};
    if (choice !== undefined && Object.hasOwn(choices, choice)) return choices[choice];
    if (this.hydra && name === "hydra" && /^(launcher\.|job\.(name|num)$)/.test(String(args[0]))) {
      const value = this.resolver.scopeAt(this.hydra).find(0, ["hydra", ...splitPath(String(args[0]))]);
      if (value !== undefined) return value;
    }

    const listed = Array.isArray(resolvers) ? (resolvers as string[]) : undefined;
    const compute = !listed && resolvers && Object.hasOwn(resolvers, name) ? Reflect.get(resolvers, name) : undefined;
    if (compute) return findLate(args) ? FOREIGN : (compute(...(withoutFloats(args) as unknown[])) ?? null);
    if (this.allowMissing || listed?.includes(name) || (this.runsHydra && (!listed || name === "hydra")))
      return FOREIGN;
    if (name === "hydra") {
      const advice =
        "Pass --allow-missing to keep it as it is, or give hydraRecipe the program as its script or module.";
      throw new UsageError(`uses ${source}, which only a running Hydra program knows. ${advice}`);
    }
    const close = nearest(name, [...resolverNames, ...(listed ?? [])]);
    const advice = `If Python registers it, pass --allow-missing, or name it in hydraRecipe({ resolvers: ["${name}"] }).`;
    throw new UsageError(`uses the unknown resolver ${name}. ${close ? `Did you mean ${close}? ` : ""}${advice}`);
  }
}
