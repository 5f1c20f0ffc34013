import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { join, resolve } from "node:path";
import * as z from "zod";
import { notifyRuleSchema, type Tracker, trackerKinds } from "../../schemas/audience.ts";
import { clusterKinds } from "../../schemas/cluster.ts";
import { type Settings, settingsSchema } from "../../schemas/settings.ts";
import { UsageError } from "../base/errors.ts";
import { expandHome } from "../base/home.ts";
import { isPrivateFile } from "../base/privacy.ts";
import { offer } from "../base/suggest.ts";
import { type Node, nodeAt, writtenValue } from "../config/tree.ts";
import { isRecord, withoutFloats } from "../config/values.ts";
import { parseYaml, readConfigText } from "../config/yaml/read.ts";
import { findProject, type Project } from "./project.ts";

/** A project with its settings. */
export interface Workspace extends Project {
  settings: Settings;
  runsDir: string;
}

export async function openWorkspace(project: Project = findProject()): Promise<Workspace> {
  const settings = await readSettings(project.dir);
  return { ...project, settings, runsDir: resolve(project.dir, expandHome(settings.runs_dir)) };
}

function userSettingsFile(): string {
  return join(process.env.XDG_CONFIG_HOME || join(homedir(), ".config"), "recipe/recipe.yaml");
}

function settingsFiles(projectDir: string): string[] {
  return [join(projectDir, "recipe.yaml"), userSettingsFile()].filter((file) => existsSync(file));
}

/** Whether only its owner may read one of the settings files. A run's records and its job script repeat their values. */
export function hasPrivateSettings({ dir }: Project): boolean {
  return settingsFiles(dir).some(isPrivateFile);
}

function isNoMapping(issue: { code: string; expected?: unknown }): boolean {
  return issue.code === "invalid_type" && issue.expected === "record";
}

async function readSettings(projectDir: string): Promise<Settings> {
  const files = settingsFiles(projectDir);
  if (files.length === 0) return settingsSchema.parse({});
  const read = files.map(readLayer);
  const layers = read.map(({ layer }) => layer);
  const merged = read.map(({ values }) => values).reduce(merge);
  const parsed = settingsSchema.safeParse(merged);
  if (parsed.success) return parsed.data;

  const problems = parsed.error.issues.flatMap((issue) =>
    issue.code === "unrecognized_keys"
      ? issue.keys.map((key) => ({
          path: [...issue.path, key],
          text: `no such key. ${adviceOnKey(key, issue.path, merged)}`,
        }))
      : [{ path: issue.path, text: isNoMapping(issue) ? "must be a mapping, as in { NAME: value }" : issue.message }],
  );
  const lines = problems.map(
    ({ path, text }) => `${originOf(layers, path.map(String))}: ${path.join(".") || "the file"}: ${text}`,
  );
  throw new UsageError(lines.join("\n"));
}

function readLayer(file: string): { layer: Node; values: unknown } {
  const text = readConfigText(file, file);
  const layer = parseYaml(text, file);
  let typed: Node | undefined;
  const typedAt = (path: readonly string[]): string => {
    typed ??= parseYaml(text, file, { asTyped: true });
    return String(writtenValue(nodeAt(typed, path) as Node));
  };
  return { layer, values: withoutEmpty(withNamesAsTyped(withoutFloats(writtenValue(layer)), typedAt)) };
}

const NAME = /^clusters\0[^\0]*\0(sbatch\0)?(account|partition|qos|constraint|reservation|comment|wckey)$/;
const AUDIENCE_WORD = /^(trackers\0\d+\0(experiment|project|entity)|notify\0\d+\0command\0\d+)$/;
const VARIABLE = /^clusters\0[^\0]*\0env\0[^\0]*$/;

/** YAML would turn the account 2024.10 into 2024.1, and the version 3.10 in a variable into 3.1. */
function withNamesAsTyped(
  value: unknown,
  typedAt: (path: readonly string[]) => string,
  path: readonly string[] = [],
): unknown {
  if (isRecord(value)) {
    const entries = Object.entries(value).map(([key, item]) => [key, withNamesAsTyped(item, typedAt, [...path, key])]);
    return Object.fromEntries(entries);
  }
  if (Array.isArray(value)) return value.map((item, at) => withNamesAsTyped(item, typedAt, [...path, String(at)]));
  const place = path.join("\0");
  if (AUDIENCE_WORD.test(place) && (typeof value === "number" || typeof value === "boolean")) return typedAt(path);
  if (typeof value !== "number") return value;
  if (NAME.test(place)) return typedAt(path);
  // A variable such as 1e6 or 4_096 is a quantity, which a program may not be able to read as it was typed.
  return VARIABLE.test(place) && /^\d+\.\d+$/.test(typedAt(path)) ? typedAt(path) : value;
}

const SBATCH_OPTION =
  /^(gres|gpus|gpus.per.task|exclusive|exclude|nodelist|reservation|mail.(type|user)|mem.per.[cg]pu)$/;

function adviceOnKey(key: string, section: readonly PropertyKey[], settings: unknown): string {
  const [top, name, ...inner] = section;
  if (top === "notify") return offer(key, Object.keys(notifyRuleSchema.shape));
  if (top === "trackers") {
    const { kind } = (settings as Settings).trackers[Number(name)] as Tracker;
    return offer(key, Object.keys(trackerKinds[kind].shape));
  }
  if (top !== "clusters") return offer(key, keysAt(settingsSchema, section));
  type Kind = keyof typeof clusterKinds;
  const { kind = "slurm" } = (settings as { clusters: Record<string, { kind?: Kind }> }).clusters[String(name)] ?? {};
  if (inner.length > 0) return offer(key, keysAt(clusterKinds[kind], inner));
  if ("sbatch" in clusterKinds[kind].shape && SBATCH_OPTION.test(key)) {
    return `It is an option of sbatch, so write sbatch: { ${key}: VALUE }.`;
  }
  const owner = Object.entries(clusterKinds).find(([, { shape }]) => Object.hasOwn(shape, key))?.[0];
  return owner
    ? `It is for kind: ${owner}, and this cluster is of kind: ${kind}.`
    : offer(key, keysAt(clusterKinds[kind], []));
}

/** Sections whose keys are names that the user chose. One of those without a value is a mistake, and is reported. */
const NAMED_BY_USER = /^clusters\0[^\0]*\0(env|sbatch|srun|vars|links|pod)$/;

/** A key whose lines are all commented out is as good as absent. */
function withoutEmpty(section: unknown, path: readonly string[] = []): unknown {
  if (!isRecord(section) || NAMED_BY_USER.test(path.join("\0"))) return section;
  const entries = Object.entries(section).filter(([, value]) => value !== null);
  return Object.fromEntries(entries.map(([key, value]) => [key, withoutEmpty(value, [...path, key])]));
}

function merge(under: unknown, over: unknown): unknown {
  if (!isRecord(under) || !isRecord(over)) return over;
  const merged = Object.entries(over).map(([key, value]) => [key, merge(under[key], value)]);
  return { ...under, ...Object.fromEntries(merged) };
}

/** The line that set a key, or for a missing key the line of its section. */
function originOf(layers: readonly Node[], path: readonly string[]): string {
  const node = layers.map((layer) => nodeAt(layer, path)).findLast(Boolean);
  return node?.from ?? originOf(layers, path.slice(0, -1));
}

function keysAt(schema: z.ZodType, path: readonly PropertyKey[]): string[] {
  type Node = { properties?: Record<string, Node>; additionalProperties?: Node };
  const root = z.toJSONSchema(schema, { io: "input" }) as Node;
  const step = (node: Node | undefined, key: PropertyKey) =>
    node?.properties?.[String(key)] ?? node?.additionalProperties;
  return Object.keys(path.reduce(step, root)?.properties ?? {});
}
