import { readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { UsageError } from "../../base/errors.ts";
import { type List, type Mapping, withEntry } from "../tree.ts";
import { parseYaml, readConfigText, YAML_EXTENSION } from "../yaml/read.ts";
import { type Entry, readEntries } from "./entries.ts";

export interface ConfigFile {
  /** An option may be a list, which its package then holds. */
  content: Mapping | List;
  defaults: Entry[];
  /** From a `# @package` header. */
  header: string | undefined;
}

/** The files of a Hydra tree, each read once, by their paths within it. */
export class ConfigFiles {
  /** The folders to look in, first to last. */
  readonly folders: string[];
  /** The absolute path of every file read so far. */
  readonly read: string[] = [];
  private readonly files = new Map<string, ConfigFile | undefined>();
  private readonly groups = new Map<string, string[] | undefined>();

  constructor(
    folder: string,
    private readonly nameOf: (file: string) => string,
  ) {
    this.folders = [folder];
  }

  load(path: string): ConfigFile | undefined {
    if (!this.files.has(path)) {
      const names = YAML_EXTENSION.test(path) ? [path] : [`${path}.yaml`, `${path}.yml`];
      const candidates = this.folders.flatMap((folder) => names.map((name) => join(folder, name)));
      const file = candidates.find((candidate) => kindOf(candidate) === "file");
      this.files.set(path, file === undefined ? undefined : this.parse(file));
    }
    return this.files.get(path);
  }

  /** A group's options, or undefined if there is no such folder. */
  options(group: string): string[] | undefined {
    if (!this.groups.has(group)) {
      const folders = this.folders.map((folder) => join(folder, group)).filter((path) => kindOf(path) === "folder");
      const names = folders.flatMap((folder) => readdirSync(folder)).filter((name) => YAML_EXTENSION.test(name));
      const options = [...new Set(names.map((name) => name.replace(YAML_EXTENSION, "")))].sort();
      this.groups.set(group, folders.length > 0 ? options : undefined);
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
    const paths = [...new Set(names)].map((name) => (group ? `${group}/${name}` : name));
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
    if (root.kind === "leaf") throw new UsageError(`${root.from}: a config file must hold keys and their values.`);
    // Hydra stops looking at the first ordinary comment, which silently puts the file's keys elsewhere.
    const comments = text.slice(0, text.search(/^[ \t]*(?!#|---)\S|$(?![\s\S])/m));
    const header = /^[ \t]*#[ \t]*@package[ \t]+(\S+)[ \t]*$/m.exec(comments)?.[1];
    if (root.kind === "list") return { content: root, defaults: [], header };
    const defaults = readEntries(root.entries.get("defaults"));
    return { content: withEntry(root, "defaults", undefined), defaults, header };
  }
}

export function kindOf(path: string): "file" | "folder" | undefined {
  try {
    return statSync(path).isDirectory() ? "folder" : "file";
  } catch {
    return undefined;
  }
}
