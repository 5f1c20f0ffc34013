import { existsSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { UsageError } from "../../base/errors.ts";
import { offer } from "../../base/suggest.ts";
import { type MergeRules, merge } from "../merge.ts";
import { splitPath } from "../paths.ts";
import { emptyMapping, type Mapping, type Node, nodeAt, withEntry, writtenValue } from "../tree.ts";
import { type DefaultsList, type Environment, expandDefaults, type GroupOverride } from "./defaults-list.ts";
import type { Choice, Entry } from "./entries.ts";
import type { ConfigFiles } from "./files.ts";

export interface Composition {
  config: Mapping;
  /** The `hydra` node, which is no part of the config. */
  hydra: Mapping;
  choices: Record<string, Choice>;
  /** The tree's choices among Hydra's own groups that it has no file for. */
  supplied: DefaultsList["supplied"];
  /** The configs of Hydra's ConfigStore that go under `config`, as entries of a defaults list. */
  stored: string[];
  /** The configs of a bound ConfigStore that `config` was merged from, in order, each with its dotted path. */
  structured: { name: string; package: string }[];
}

/** Deeper groups work, but are not looked for: a lone YAML file may lie in any large folder. */
const DEEPEST_GROUP = 4;

/** Hydra lists these before the primary config's defaults, so that a tree can choose files of its own for them. */
const OWN_GROUPS = ["output", "launcher", "sweeper", "hydra_logging", "job_logging", "callbacks", "env"].map(
  (name): Entry => ({ group: `/hydra/${name}`, choice: null, package: undefined, from: "Hydra's defaults" }),
);

export interface TreeOptions {
  /** Where the program runs, and so where relative search paths start. */
  project: string;
  /** The configs that only Python has. */
  storedNames: readonly string[];
  honoursSettings: boolean;
}

/** A Hydra tree: a primary file, and the groups in the folders around it. */
export class HydraTree {
  /** Entries of `hydra.searchpath` that name no folder here. */
  readonly unsearched: string[] = [];

  constructor(
    readonly files: ConfigFiles,
    readonly primary: string,
    readonly options: TreeOptions,
  ) {
    const { project } = options;
    const [top = project] = files.folders;
    const content = files.load(primary)?.content;
    if (!content) {
      const known = offer(primary, files.options("") ?? []);
      throw new UsageError(`there is no primary config ${files.nameOf(join(top, primary))}. ${known}`);
    }
    const searchPath = nodeAt(content, ["hydra", "searchpath"]);
    for (const entry of searchPath ? [writtenValue(searchPath)].flat().map(String) : []) {
      const path = entry.startsWith("pkg://") ? entry.slice(6).replaceAll(".", "/") : entry.replace(/^file:\/\//, "");
      const folders = [project, dirname(top), top].map((start) => resolve(start, path));
      const folder = folders.find((candidate) => existsSync(candidate));
      if (folder) this.files.folders.push(folder);
      else this.unsearched.push(entry);
    }
  }

  /** Every group that has options, Hydra's own excepted. */
  groups(within = ""): Record<string, string[]> {
    if (within.split("/").length > DEEPEST_GROUP) return {};
    const groups = this.files.subgroups(within).filter((group) => group !== "hydra");
    const entries = groups.flatMap((group) => [
      [group, this.files.options(group) ?? []],
      ...Object.entries(this.groups(group)),
    ]);
    return Object.fromEntries(entries.filter(([, options]) => options?.length));
  }

  holdsConfigs(folder: string): boolean {
    return Object.keys(this.groups(folder)).length > 0;
  }

  expand(overrides: readonly GroupOverride[], allowMissing: boolean, environment?: Environment): DefaultsList {
    const { storedNames, honoursSettings } = this.options;
    const leading = honoursSettings ? OWN_GROUPS : [];
    return expandDefaults(this.files, this.primary, overrides, { allowMissing, storedNames, leading, environment });
  }

  compose(overrides: readonly GroupOverride[], allowMissing: boolean): Composition {
    const { parts, choices, supplied } = this.expand(overrides, allowMissing);
    const stored: string[] = [];
    const structured: Composition["structured"] = [];
    const dataclasses = this.files.store?.dataclasses;
    const sweeper = supplied.get("hydra/sweeper");
    if (!this.options.honoursSettings && sweeper?.choice && sweeper.choice !== "basic") {
      throw new UsageError(`${sweeper.from}: ${sweeperRefusal(String(sweeper.choice))}`);
    }
    let config = emptyMapping(this.files.load(this.primary)?.content.from ?? this.primary);
    const rules: MergeRules = { hydra: { dereference: (node, path) => referredMapping(config, node, path) ?? node } };
    for (const part of parts) {
      const keys = part.package === "" ? [] : part.package.split(".");
      if ("stored" in part) {
        stored.push(storedEntry(part, nodeAt(config, keys)));
        continue;
      }
      if (keys.length === 0 && part.file.content.kind === "list") {
        throw new UsageError(
          `${part.file.content.from}: a config file must hold keys and their values, unless it is placed under a key.`,
        );
      }
      const placed = keys.reduceRight<Node>(
        (inner, key) => withEntry(emptyMapping(inner.from), key, inner),
        part.file.content,
      );
      config = (dataclasses ? dataclasses.merge(config, placed, rules) : merge(config, placed, rules)) as Mapping;
      if (part.file.stored !== undefined) structured.push({ name: part.file.stored, package: part.package });
    }
    config = dataclasses?.conform(config) ?? config;
    const hydra = config.entries.get("hydra");
    return {
      config: withEntry(config, "hydra", undefined),
      hydra: hydra?.kind === "mapping" ? hydra : emptyMapping(config.from),
      choices: Object.fromEntries([...choices].sort()),
      supplied,
      stored,
      structured,
    };
  }
}

export function sweeperRefusal(name: string): string {
  if (/optuna/.test(name)) return `the sweeper ${name} is not supported without hydra_settings: true in the recipe.`;
  return `the sweeper ${name} is not supported. Sweep with -m, over lists, range() or glob().`;
}

/** The job merges such a config under all else, so one that Hydra would merge over `earlier` values is refused. */
function storedEntry(part: { stored: string; package: string; from: string }, earlier: Node | undefined): string {
  if (earlier?.kind === "mapping" && [...earlier.entries.keys()].some((key) => key !== "hydra")) {
    const advice = "It can only supply defaults, so list it before the files that set those keys, and before _self_.";
    throw new UsageError(`${part.from}: ${part.stored} is in Python's ConfigStore. ${advice}`);
  }
  // Without a package, the one that it was stored with applies.
  const isOwnPackage = part.package === part.stored.split("/").slice(0, -1).join(".");
  return isOwnPackage ? part.stored : `${part.stored}@${part.package || "_global_"}`;
}

/** OmegaConf merges into a copy of the mapping that a lone reference points at. */
function referredMapping(root: Mapping, node: Node, path: string): Mapping | undefined {
  const [, dots, key] = (node.kind === "leaf" && /^\$\{(\.*)([\w.-]+)\}$/.exec(String(node.value))) || [];
  if (key === undefined) return undefined;
  const target = nodeAt(root, [...(dots ? splitPath(path).slice(0, -dots.length) : []), ...splitPath(key)]);
  return target?.kind === "mapping" ? target : undefined;
}
