import { posix } from "node:path";
import { type BoundStore, boundStoreSchema } from "../../../schemas/bound-store.ts";
import { UsageError } from "../../base/errors.ts";
import { type Mapping, type Node, nodeAt, withEntry, writtenValue } from "../tree.ts";
import { parseYaml, readConfigText } from "../yaml/read.ts";
import { type Dataclass, Dataclasses } from "./dataclasses.ts";
import type { FieldType } from "./field-types.ts";

/** The key with which an instance names its dataclass. It lists only the fields that are not at their defaults. */
const CLASS = "$class";

/** What a program registers in Hydra's ConfigStore, from the file that `recipe bind --hydra` wrote. */
export class ConfigStore {
  readonly data: BoundStore;
  readonly dataclasses: Dataclasses;
  private readonly root: Node;
  private readonly classes = new Map<string, Dataclass>();

  /** `name` is how messages call the file. */
  constructor(
    readonly file: string,
    private readonly name: string,
    text = readConfigText(file, name),
  ) {
    this.root = parseYaml(text, name);
    const parsed = boundStoreSchema.safeParse(writtenValue(this.root), { jitless: true });
    if (!parsed.success) throw this.damage(`${parsed.error.issues[0]?.path.join(".") || "its top level"} is wrong`);
    this.data = parsed.data;
    for (const [className, { bases = [], frozen = false, fields }] of Object.entries(this.data.classes)) {
      const types = new Map(Object.entries(fields).map(([key, { type }]) => [key, type as FieldType]));
      this.classes.set(className, { bases, frozen, fields: types, defaults: () => this.defaultsOf(className) });
    }
    this.dataclasses = new Dataclasses(this.classes);
  }

  /** The config at a path such as `db/mysql`, with the package that it was stored with. */
  load(path: string): { root: Node; header: string | undefined } | undefined {
    const value = nodeAt(this.root, ["configs", path, "value"]);
    return value && { root: this.instantiated(value), header: this.data.configs[path]?.package };
  }

  /** A group's options, or undefined if nothing is stored in it or below it. */
  options(group: string): string[] | undefined {
    const names = this.pathsIn(group);
    return names.length > 0 ? names.filter((name) => !name.includes("/")) : undefined;
  }

  subgroups(group: string): string[] {
    return this.pathsIn(group).flatMap((name) => (name.includes("/") ? (name.split("/")[0] as string) : []));
  }

  private pathsIn(group: string): string[] {
    const prefix = group === "" ? "" : posix.join(group, "/");
    return Object.keys(this.data.configs).flatMap((path) => (path.startsWith(prefix) ? path.slice(prefix.length) : []));
  }

  private defaultsOf(className: string): Mapping {
    const fields = nodeAt(this.root, ["classes", className, "fields"]);
    if (fields?.kind !== "mapping") throw this.damage(`it lacks the class ${className}`);
    const entries = new Map<string, Node>();
    for (const [key, field] of fields.entries) entries.set(key, this.instantiated(nodeAt(field, ["default"]) as Node));
    return { kind: "mapping", entries, from: fields.from, dataclass: className };
  }

  private instantiated(node: Node): Node {
    if (node.kind === "leaf") return node;
    if (node.kind === "list") return { ...node, items: node.items.map((item) => this.instantiated(item)) };
    const className = node.entries.get(CLASS);
    const start = className ? this.defaultsOf(String(writtenValue(className))) : { ...node, entries: new Map() };
    const entries = new Map<string, Node>(start.entries);
    for (const [key, child] of withEntry(node, CLASS, undefined).entries) entries.set(key, this.instantiated(child));
    return { ...start, entries, from: node.from };
  }

  private damage(reason: string): UsageError {
    return new UsageError(`${this.name} is not as \`recipe bind --hydra\` writes it: ${reason}. Run that again.`);
  }
}
