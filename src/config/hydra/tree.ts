import { existsSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { UsageError } from "../../base/errors.ts";
import { offer } from "../../base/suggest.ts";
import { type MergeRules, merge } from "../merge.ts";
import { splitPath } from "../paths.ts";
import { emptyMapping, type Mapping, type Node, nodeAt, withEntry, writtenValue } from "../tree.ts";
import { expandDefaults, type GroupOverride } from "./defaults-list.ts";
import type { Choice } from "./entries.ts";
import type { ConfigFiles } from "./files.ts";

export interface Composition {
  config: Mapping;
  /** The `hydra` node, which is no part of the config. */
  hydra: Mapping;
  choices: Record<string, Choice>;
  /** Hydra's own groups that the tree chose from. */
  setAside: string[];
  /** The configs of Hydra's ConfigStore that go under `config`, as entries of a defaults list. */
  stored: string[];
  /** The configs of a bound ConfigStore that `config` was merged from, in order, each with its dotted path. */
  structured: { name: string; package: string }[];
}

/** Deeper groups work, but are not looked for: a lone YAML file may lie in any large folder. */
const DEEPEST_GROUP = 4;

/** A Hydra tree: a primary file, and the groups in the folders around it. */
export class HydraTree {
  /** Entries of `hydra.searchpath` that name no folder here. */
  readonly unsearched: string[] = [];

  /** Relative search paths start at `project`, where the program runs. */
  constructor(
    readonly files: ConfigFiles,
    readonly primary: string,
    project: string,
  ) {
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

  compose(
    overrides: readonly GroupOverride[],
    allowMissing: boolean,
    configStore: readonly string[] = [],
  ): Composition {
    const { parts, choices, setAside } = expandDefaults(this.files, this.primary, overrides, allowMissing, configStore);
    const stored: string[] = [];
    const structured: Composition["structured"] = [];
    const dataclasses = this.files.store?.dataclasses;
    for (const { choice, from } of [setAside.get("hydra/sweeper")].filter((sweeper) => sweeper !== undefined)) {
      if (choice !== null && choice !== "basic") throw new UsageError(`${from}: ${sweeperRefusal(String(choice))}`);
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
      setAside: [...setAside.keys()].sort(),
      stored,
      structured,
    };
  }
}

export function sweeperRefusal(name: string): string {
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
