import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { join, resolve } from "node:path";
import * as z from "zod";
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

async function readSettings(projectDir: string): Promise<Settings> {
  const files = settingsFiles(projectDir);
  if (files.length === 0) return settingsSchema.parse({});
  const layers = files.map((file) => parseYaml(readConfigText(file, file), file));
  const parsed = settingsSchema.safeParse(
    layers.map((layer) => withoutEmpty(withoutFloats(writtenValue(layer)))).reduce(merge),
  );
  if (parsed.success) return parsed.data;

  const problems = parsed.error.issues.flatMap((issue) =>
    issue.code === "unrecognized_keys"
      ? issue.keys.map((key) => ({
          path: [...issue.path, key],
          text: `no such key. ${offer(key, keysAt(issue.path))}`,
        }))
      : [{ path: issue.path, text: issue.message }],
  );
  const lines = problems.map(
    ({ path, text }) => `${originOf(layers, path.map(String))}: ${path.join(".") || "the file"}: ${text}`,
  );
  throw new UsageError(lines.join("\n"));
}

/** Sections whose keys are names that the user chose. One of those without a value is a mistake, and is reported. */
const NAMED_BY_USER = /^clusters\0[^\0]*\0(env|sbatch|srun|vars|links)$/;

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

function keysAt(path: readonly PropertyKey[]): string[] {
  type Node = { properties?: Record<string, Node>; additionalProperties?: Node };
  const root = z.toJSONSchema(settingsSchema, { io: "input" }) as Node;
  const step = (node: Node | undefined, key: PropertyKey) =>
    node?.properties?.[String(key)] ?? node?.additionalProperties;
  return Object.keys(path.reduce(step, root)?.properties ?? {});
}
