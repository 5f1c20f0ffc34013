import { posix } from "node:path";
import { UsageError } from "../../base/errors.ts";
import { offer } from "../../base/suggest.ts";
import { MAX_DEPTH, MAX_POINTS, TOO_DEEP } from "../limits.ts";
import { MISSING } from "../values.ts";
import { YAML_EXTENSION } from "../yaml/read.ts";
import { interpolateName, type Variables } from "./choice-text.ts";
import { type Choice, type Entry, SELF } from "./entries.ts";
import type { ConfigFile, ConfigFiles } from "./files.ts";

/** What the command line says of one group. `key` is `group` or `group@package`. */
export interface GroupOverride {
  action: "set" | "add" | "force" | "delete";
  key: string;
  choice: Choice;
  from: string;
}

export interface DefaultsList {
  /** What to merge, in order, each with the dotted path that it goes to: a file, or a config that only Python has. */
  parts: ({ package: string } & ({ file: ConfigFile } | { stored: string; from: string }))[];
  /** What was chosen for each `group` or `group@package`. */
  choices: Map<string, Choice>;
  /** Choices among Hydra's own groups and plugins, which we have no files for. */
  supplied: Map<string, { choice: Choice; from: string }>;
}

/** The variables that `oc.env` reads, and what they turn out to choose. Without them, each gives its default. */
export interface Environment {
  variables: Variables;
  choices: Map<string, Choice>;
  /** Set if one changes what no override can. */
  refusal?: string;
}

export interface ExpandOptions {
  allowMissing: boolean;
  /** The configs that only Python has. */
  storedNames: readonly string[];
  /** Entries that come before the primary config's own. */
  leading: readonly Entry[];
  environment?: Environment | undefined;
}

/** The file whose defaults list is being read. */
interface Parent {
  group: string;
  package: string;
  chain: string[];
}

/** Expands a primary config's defaults list as Hydra does: depth first and backwards, so that later overrides win. */
export function expandDefaults(
  files: ConfigFiles,
  primary: string,
  given: readonly GroupOverride[],
  { allowMissing, storedNames, leading, environment }: ExpandOptions,
): DefaultsList {
  const choices: DefaultsList["choices"] = new Map();
  const supplied: DefaultsList["supplied"] = new Map();
  const overrides = new Map<string, { choice: Choice; from: string; typed?: GroupOverride; used?: boolean }>();
  const places = new Map<string, string>();
  const appended: Entry[] = [];
  let loaded = 0;
  for (const typed of given) {
    const [group = "", destination] = typed.key.split("@");
    if (typed.action === "add") appended.push({ group, package: destination, choice: typed.choice, from: typed.from });
    else overrides.set(typed.key, { ...typed, typed });
  }

  function expandFile(file: ConfigFile, parent: Parent, extra: Entry[] = []): DefaultsList["parts"] {
    const hasSelf = file.defaults.some((entry) => !entry.group && entry.choice === SELF);
    const self: Entry = { choice: SELF, package: undefined, from: file.content.from };
    const entries = [...file.defaults, ...(hasSelf ? [] : [self]), ...extra];
    for (const entry of entries.filter(({ override }) => override).reverse()) {
      const key = keyOf(entry, parent);
      if (!overrides.has(key)) overrides.set(key, { choice: entry.choice, from: entry.from });
    }
    const backwards = entries.filter(({ override }) => !override).reverse();
    // A choice such as `${model}_${data}` waits until the others are known.
    const waits = (entry: Entry) => String(entry.choice).includes("${");
    const own = [...(file.schema ? [file.schema] : []), file].map((one) => ({ file: one, package: parent.package }));
    const expand = (entry: Entry) => (!entry.group && entry.choice === SELF ? own : expandEntry(entry, parent));
    const early = backwards.map((entry) => (waits(entry) ? undefined : expand(entry)));
    return backwards
      .map((entry, index) => early[index] ?? expand(entry))
      .reverse()
      .flat();
  }

  function expandEntry(entry: Entry, parent: Parent): DefaultsList["parts"] {
    if (!entry.group) return includeFile(entry, parent);
    const key = keyOf(entry, parent);
    const override = overrides.get(key);
    const deletes = override?.typed?.action === "delete";
    if (override && (!deletes || override.choice === null || override.choice === entry.choice)) override.used = true;
    if (deletes && override.used) return [];
    const { choice: written, from } = override && !deletes ? override : entry;
    const { choice, read } = chosen(written, key, from);
    // `+group=x` fills a place that `group: null` holds, which Hydra refuses as a second choice.
    if (choice === null && choices.has(key)) return [];
    if (choices.get(key)) {
      const advice = `To change it, write "override ${key}: OPTION" in a file, or ${key}=OPTION on the command line.`;
      throw new UsageError(`${places.get(key)}: ${key} is already chosen at ${from}. ${advice}`);
    }
    const group = groupOf(entry.group, parent);
    if (choice === MISSING && !allowMissing) {
      const unset = read.length > 0 ? `${read.join(" or ")} is not set. Set it, or ` : "";
      throw new UsageError(
        `${from}: ${unset}choose an option, as in ${key}=OPTION. ${offer("", files.options(group) ?? [])}`,
      );
    }
    choices.set(key, choice);
    places.set(key, from);
    const names = choice === null || choice === MISSING ? [] : [choice].flat();
    const optional = entry.optional && !override?.typed && !appended.includes(entry);
    const parts = names.toReversed().map((name) => include({ ...entry, optional, from }, name, parent, true));
    return parts.reverse().flat();
  }

  function include(entry: Entry, name: string, parent: Parent, isOption: boolean): DefaultsList["parts"] {
    const written = isOption ? (entry.group as string) : posix.dirname(name);
    const group = groupOf(written, parent);
    const option = isOption ? name : posix.basename(name);
    const path = posix.join(group, option);
    const file = files.load(path);
    if (!file && storedNames.includes(path)) {
      return [{ stored: path, package: packageOf(entry.package, written, parent), from: entry.from }];
    }
    if (!file && /^hydra\//.test(path)) supplied.set(group, { choice: option, from: entry.from });
    if (!file && (entry.optional || /^hydra\//.test(path))) return [];
    if (!file) throw new UsageError(`${entry.from}: ${notFound(files, group, option, isOption)}`);
    const chain = [...parent.chain, path];
    if (parent.chain.includes(path))
      throw new UsageError(`${entry.from}: the defaults form a cycle: ${chain.join(" -> ")}.`);
    if (chain.length > MAX_DEPTH) throw new UsageError(`${entry.from}: ${TOO_DEEP}.`);
    if (++loaded > MAX_POINTS) throw new UsageError(`${entry.from}: the defaults expand to over 100,000 files.`);
    const destination = packageOf(entry.package ?? headerOf(file, group, option), written, parent);
    return expandFile(file, { group, package: destination, chain });
  }

  /** An entry that names a file cannot be overridden, so nothing could record what a variable made of it. */
  function includeFile(entry: Entry, parent: Parent): DefaultsList["parts"] {
    const named = (variables: Variables) => interpolateName(entry.choice as string, entry.from, choices, variables);
    const { name, read } = named({});
    const refusal = `${entry.from}: a plan cannot record which file ${read.join(" and ")} names here. Make it the choice of a group, as in "- site: \${oc.env:${read[0]},lab}".`;
    if (environment && named(environment.variables).name !== name) environment.refusal = refusal;
    if (name === MISSING && read.length > 0) throw new UsageError(refusal);
    return name === null ? [] : include(entry, name, parent, false);
  }

  function chosen(written: Choice, key: string, from: string): { choice: Choice; read: string[] } {
    const variables = environment?.variables ?? {};
    const all = [written ?? []].flat().map((text) => interpolateName(text, from, choices, variables));
    const names = all.flatMap(({ name }) => name ?? []);
    const choice = names.includes(MISSING) ? MISSING : Array.isArray(written) ? names : (names[0] ?? null);
    const read = all.flatMap((one) => one.read);
    if (read.some((variable) => variables[variable] !== undefined)) environment?.choices.set(key, choice);
    return { choice, read };
  }

  const file = files.load(primary) as ConfigFile;
  const top = { group: "", package: "", chain: [primary.replace(YAML_EXTENSION, "")] };
  // A primary config in a subfolder is an option of that group, and goes under its key.
  const group = groupOf(posix.dirname(primary), top);
  const destination = packageOf(headerOf(file, group, posix.basename(primary)), group, top);
  const parts = expandFile(
    { ...file, defaults: [...leading, ...file.defaults] },
    { ...top, group, package: destination },
    appended,
  );
  for (const [key, { choice, from, typed, used }] of overrides) {
    if (!used && key.startsWith("hydra/")) supplied.set(key, { choice, from });
    else if (!used) throw new UsageError(`${from}: ${unused(key, choice, typed, choices)}`);
  }
  for (const { group = "" } of leading) if (choices.get(group.slice(1)) === null) choices.delete(group.slice(1));
  return { parts, choices, supplied };
}

function groupOf(written: string, parent: Parent): string {
  const path = written.startsWith("/") ? written : posix.join("/", parent.group, written);
  return posix.normalize(path).replace(/^\/|\/$/g, "");
}

/** The name by which an entry is overridden: its group, and its package unless that is the group's own. */
function keyOf(entry: Entry, parent: Parent): string {
  const group = groupOf(entry.group as string, parent);
  const destination = packageOf(entry.package, entry.group as string, parent);
  return destination === group.replaceAll("/", ".") ? group : `${group}@${destination || "_global_"}`;
}

function packageOf(given: string | undefined, writtenGroup: string, parent: Parent): string {
  const own = given ?? writtenGroup.replaceAll("/", ".");
  const expanded = own.replace("_group_", `_global_.${groupOf(writtenGroup, parent).replaceAll("/", ".")}`);
  const keys = `${parent.package}.${expanded}`.split(".").filter((key) => key !== "" && key !== "_here_");
  // Published trees rely on `__global__`, which Hydra accepts by accident.
  return keys.slice(keys.findLastIndex((key) => /^__?global__?$/.test(key)) + 1).join(".");
}

/** A header's package is absolute. `_group_` and `_name_` keep the meaning that they had in Hydra 1.0. */
function headerOf({ header }: ConfigFile, group: string, option: string): string | undefined {
  if (header === undefined || header === "_group_") return undefined;
  return `_global_.${header.replace("_group_", group.replaceAll("/", ".")).replace("_name_", option)}`;
}

function notFound(files: ConfigFiles, group: string, option: string, isOption: boolean): string {
  const options = files.options(group);
  const path = posix.join(group, option);
  const hint = `If Python registers it in Hydra's ConfigStore, run \`recipe bind --hydra PROGRAM\`, or name it in hydraRecipe({ config_store: ["${path}"] }).`;
  if (group && options && isOption) return `the group ${group} has no option ${option}. ${offer(option, options)}`;
  if (group && isOption)
    return `there is no group ${group}. ${offer(group, files.subgroups(posix.dirname(group).replace(/^\.$/, "")))}`;
  return `there is no file ${path}.yaml. ${offer(option, options ?? [])} ${hint}`;
}

function unused(key: string, choice: Choice, typed: GroupOverride | undefined, choices: Map<string, Choice>): string {
  if (typed?.action === "delete") return `the defaults list has no ${choice ? `${key}: ${choice}` : key} to remove.`;
  const [group] = key.split("@");
  const others = [...choices.keys()].filter((known) => known.split("@")[0] === group);
  const advice = others.length > 0 ? ` Did you mean ${others.join(" or ")}?` : "";
  return `the defaults list has no ${key} to override.${advice}${typed ? ` To add it, write +${typed.from.replace(/^\++/, "")}` : ""}`;
}
