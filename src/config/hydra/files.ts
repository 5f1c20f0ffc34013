import { readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { UsageError } from "../../base/errors.ts";
import { emptyMapping, type List, type Mapping, type Node, nodeAt, withEntry } from "../tree.ts";
import { parseYaml, readConfigText, YAML_EXTENSION } from "../yaml/read.ts";
import { type Entry, readEntries } from "./entries.ts";
import type { ConfigStore } from "./store.ts";

export interface ConfigFile {
  /** An option may be a list, which its package then holds. */
  content: Mapping | List;
  defaults: Entry[];
  /** From a `# @package` header. */
  header: string | undefined;
  /** Its path in the ConfigStore, if it is from there. */
  stored?: string;
  /** The config of the same name in the ConfigStore, which Hydra merges under a file. */
  schema?: ConfigFile | undefined;
}

/** In place of a primary config's name, for a program that has none. */
export const NO_PRIMARY = "";

/** The configs of a Hydra tree, each read once, by their paths within it: its files, then its ConfigStore's. */
export class ConfigFiles {
  /** The folders to look in, first to last. */
  readonly folders: string[];
  /** The absolute path of every file read so far. */
  readonly read: string[] = [];
  private readonly files = new Map<string, ConfigFile | undefined>();
  private readonly groups = new Map<string, string[] | undefined>();

  constructor(
    folder: string | undefined,
    readonly nameOf: (file: string) => string,
    readonly store?: ConfigStore,
  ) {
    this.folders = folder === undefined ? [] : [folder];
    this.files.set(NO_PRIMARY, { content: emptyMapping("the program"), defaults: [], header: undefined });
    if (store) this.read.push(store.file);
  }

  load(path: string): ConfigFile | undefined {
    if (!this.files.has(path)) {
      const names = YAML_EXTENSION.test(path) ? [path] : [`${path}.yaml`, `${path}.yml`];
      const candidates = this.folders.flatMap((folder) => names.map((name) => join(folder, name)));
      const file = candidates.find((candidate) => kindOf(candidate) === "file");
      const schema = this.fromStore(path.replace(YAML_EXTENSION, ""));
      this.files.set(path, file === undefined ? schema : { ...this.parse(file), schema });
    }
    return this.files.get(path);
  }

  /** A group's options, or undefined if there is no such folder. */
  options(group: string): string[] | undefined {
    if (!this.groups.has(group)) {
      const folders = this.folders.map((folder) => join(folder, group)).filter((path) => kindOf(path) === "folder");
      const names = folders.flatMap((folder) => readdirSync(folder)).filter((name) => YAML_EXTENSION.test(name));
      const stored = this.store?.options(group);
      const options = new Set([...names.map((name) => name.replace(YAML_EXTENSION, "")), ...(stored ?? [])]);
      this.groups.set(group, folders.length > 0 || stored ? [...options].sort() : undefined);
    }
    return this.groups.get(group);
  }

  /** The folders directly within a group, or within the tree. */
  subgroups(group: string): string[] {
    const folders = this.folders.map((folder) => join(folder, group)).filter((path) => kindOf(path) === "folder");
    const names = folders.flatMap((folder) =>
      readdirSync(folder).filter(
        (name) => !/^[._]|^node_modules$/.test(name) && kindOf(join(folder, name)) === "folder",
      ),
    );
    const paths = [...new Set([...names, ...(this.store?.subgroups(group) ?? [])])].map((name) =>
      group ? `${group}/${name}` : name,
    );
    // A primary file at the top of a project has runs and Python environments beside it.
    const isOther = (path: string) =>
      ["plan.json", "pyvenv.cfg"].some((mark) => kindOf(join(this.folders[0] ?? "", path, mark)));
    return paths.filter((path) => !isOther(path)).sort();
  }

  private parse(file: string): ConfigFile {
    const name = this.nameOf(file);
    const text = readConfigText(file, name);
    this.read.push(file);
    const root = parseYaml(text, name);
    // Hydra stops looking at the first ordinary comment, which silently puts the file's keys elsewhere.
    const comments = text.slice(0, text.search(/^[ \t]*(?!#|---)\S|$(?![\s\S])/m));
    const header = /^[ \t]*#[ \t]*@package[ \t]+(\S+)[ \t]*$/m.exec(comments)?.[1];
    // Files that were not written for Hydra often keep shared values under `defaults`.
    const defaults = nodeAt(root, ["defaults"]);
    const isOrdinary =
      defaults?.kind === "mapping" && ![...defaults.entries.keys()].some((key) => this.options(key)?.length);
    return isOrdinary ? { content: root as Mapping, defaults: [], header } : configFile(root, header);
  }

  private fromStore(path: string): ConfigFile | undefined {
    const found = this.store?.load(path);
    return found && { ...configFile(found.root, found.header), stored: path };
  }
}

function configFile(root: Node, header: string | undefined): ConfigFile {
  if (root.kind === "leaf") throw new UsageError(`${root.from}: a config file must hold keys and their values.`);
  if (root.kind === "list") return { content: root, defaults: [], header };
  const defaults = readEntries(root.entries.get("defaults"));
  return { content: withEntry(root, "defaults", undefined), defaults, header };
}

export function kindOf(path: string): "file" | "folder" | undefined {
  try {
    return statSync(path).isDirectory() ? "folder" : "file";
  } catch {
    return undefined;
  }
}
