import { chmodSync, existsSync, lstatSync, statSync } from "node:fs";
import { homedir, tmpdir } from "node:os";
import { dirname, join, relative, resolve, sep } from "node:path";
import { create } from "tar";
import type { CodeRecord, PrimaryChoice } from "../../../schemas/code.ts";
import type { Plan } from "../../../schemas/plan.ts";
import { taskScript } from "../../../schemas/task.ts";
import { type Dialog, withoutRepeats } from "../../base/dialog.ts";
import { hashFile } from "../../base/digest.ts";
import { codeOf, UsageError } from "../../base/errors.ts";
import { scratchFolder, writingScratch } from "../../base/scratch.ts";
import { formatBytes } from "../../base/units.ts";
import { some } from "../../base/wording.ts";
import type { Workspace } from "../../project/settings.ts";
import { isProgramName } from "../../recipe/load/find.ts";
import { isBuiltIn } from "../../training/training-plan.ts";
import { OUTSIDE } from "./archive.ts";
import { rememberUnedited, stampFiles } from "./edits.ts";
import { gitState } from "./git.ts";
import { type ProjectFiles, projectFiles } from "./project-files.ts";

const LIMIT_BYTES = 2 ** 30;
const WARNING_BYTES = 100e6;
const TRAINING_OUTPUTS = ["*.ckpt", "*.pt", "*.safetensors", "/outputs", "/multirun", "/lightning_logs", "/wandb"];
const NO_FILES: ProjectFiles = { files: [], secretsLeftOut: [], secretsTracked: [], misnamed: [] };

export const PARTIAL_CODE = "only the recipe and its imports were recorded, so all other files are today's";

export interface RecipeFiles {
  /** What finds the recipe again in the project. */
  name: string;
  file: string;
  inputs: readonly string[];
  primary?: PrimaryChoice | undefined;
}

export interface Snapshot {
  record: CodeRecord;
  /** The tar file. */
  file: string;
  files?: string[];
  /** Only its owner may read the recipe or one of its configs, whose text and values a run folder repeats. */
  hasPrivateRecipe?: boolean;
  /** Removes what was made for this launch alone. */
  discard?(): void;
}

export interface SnapshotOptions {
  recipe: RecipeFiles | undefined;
  plans: readonly Plan[];
  /** The run works in the project itself, so it can go ahead without a whole snapshot. */
  inPlace: boolean;
  /** The run goes to another machine, where it finds nothing that the snapshot leaves out. */
  remote?: boolean;
  dialog: Dialog;
}

/** The stages of a pipeline share one snapshot, and each finds its own recipe in it. */
export function forStage(record: CodeRecord, stage: string | undefined): CodeRecord {
  return stage === undefined ? record : { ...record, source: record.source && { ...record.source, stage } };
}

const MOST_TRIES = 5;

/** Packs the project as it is now. The same content always gives the same bytes, and so the same hash. */
export async function takeSnapshot(workspace: Workspace, options: SnapshotOptions): Promise<Snapshot> {
  const dialog = withoutRepeats(options.dialog);
  for (let tries = 1; ; tries++) {
    try {
      return await listAndPack(workspace, { ...options, dialog });
    } catch (error) {
      // An editor, a job or another launch may remove a temporary file after it has been listed.
      if (codeOf(error) !== "ENOENT" || tries === MOST_TRIES) throw error;
    }
  }
}

async function listAndPack(workspace: Workspace, options: SnapshotOptions): Promise<Snapshot> {
  const whole = recordedWhole(workspace, options.recipe);
  const [{ problem, ...git }, found] = await Promise.all([
    gitState(workspace.dir),
    whole ? projectFiles(whole) : NO_FILES,
  ]);
  const listed = found.files;
  const { excess, warning } = describeSize(workspace.dir, listed);
  if (excess && !options.inPlace) throw new UsageError(excess);
  if (excess) options.dialog.notice(`warning: ${excess}\nThis run records only the recipe and its imports.`);
  if (warning) options.dialog.notice(`warning: ${warning}`);
  if (problem) options.dialog.notice(`warning: The commit could not be read, so this run records none. ${problem}`);
  if (!excess) announceSecrets(found, options);
  if (found.misnamed.length > 0) {
    options.dialog.notice(
      `warning: These files are not recorded with the code, because their names are not valid UTF-8: ${some(found.misnamed, 10)}. Rename them, or add them to .gitignore.`,
    );
  }

  const { recipe, plans } = options;
  const { stored, nameOf } = placeRecipe(workspace.dir, recipe);
  const allowedIn = folderPermissions(workspace.dir);
  const hasPrivateRecipe = [...stored.values()].some(
    (file) => (statSync(file).mode & allowedIn(dirname(file)) & 0o044) === 0,
  );
  const named = new Set(plans.flatMap(({ task }) => taskScript(task) ?? []));
  const scripts = [...named].filter((script) => isFileIn(workspace.dir, resolve(workspace.dir, script)));
  for (const file of [...(excess ? [] : listed), ...scripts]) {
    stored.set(relative(workspace.dir, resolve(workspace.dir, file)), resolve(workspace.dir, file));
  }

  const scratch = scratchFolder();
  const file = join(scratch.dir, "code.tar");
  const files = [...stored.keys()].sort();
  const stamps = options.inPlace ? stampFiles(workspace.dir, files) : undefined;
  const paths = new Map(files.map((name) => [name, stored.get(name) as string]));
  writingScratch(() => pack(file, scratch.dir, paths, allowedIn));
  // It is opened to others only when it is stored, and only as far as its files allow.
  chmodSync(file, 0o400);
  const hash = hashFile(file);
  if (stamps) rememberUnedited(workspace.dir, hash, stamps);
  const { shared } = workspace.settings.code;
  // Our trainer needs nothing of the folder, but the user's own program may import anything in it.
  const partial = excess !== undefined || (!whole && !plans.every(isBuiltIn));
  const primary = recipe?.primary && { primary: recipe.primary };
  const source = recipe ? { name: recipe.name, file: nameOf(recipe.file), ...primary } : null;
  return {
    record: { ...git, code_hash: hash, partial, source, ...(shared.length > 0 && { shared }) },
    file,
    files,
    hasPrivateRecipe,
    discard: scratch.discard,
  };
}

/**
 * The folder to record whole. One with no `recipe.yaml` or git root is recorded only when a Hydra program in it is
 * run, and then without what earlier training left there. The home folder never is.
 */
function recordedWhole(workspace: Workspace, recipe: RecipeFiles | undefined): Workspace | undefined {
  if (workspace.hasProjectRoot) return workspace;
  const holds = (folder: string) => (folder + sep).startsWith(join(workspace.dir, sep));
  if (!recipe || !isProgramName(recipe.file) || holds(homedir()) || holds(tmpdir())) return undefined;
  const { code } = workspace.settings;
  const exclude = [...code.exclude, ...TRAINING_OUTPUTS];
  return { ...workspace, settings: { ...workspace.settings, code: { ...code, exclude } } };
}

function announceSecrets({ secretsLeftOut, secretsTracked }: ProjectFiles, { remote, dialog }: SnapshotOptions): void {
  if (secretsTracked.length > 0) {
    dialog.notice(
      `warning: Git tracks files that look like secrets, so they are recorded with the code: ${some(secretsTracked, 10)}. To keep them out, add them to code.exclude in recipe.yaml.`,
    );
  }
  if (remote && secretsLeftOut.length > 0) {
    dialog.notice(
      `These files look like secrets, so they were left out and the job will not find them: ${some(secretsLeftOut, 10)}. To send them, name them under code.include in recipe.yaml.`,
    );
  }
}

/** Gives the permission bits that the project or a folder in it lets through. An archive lists no folders to hold them. */
function folderPermissions(project: string): (folder: string) => number {
  const known = new Map<string, number>();
  return function allowed(folder: string): number {
    if (!(folder + sep).startsWith(project + sep)) return 0o7777;
    if (!known.has(folder)) {
      const { mode } = statSync(folder);
      const above = folder === project ? 0o7777 : allowed(dirname(folder));
      known.set(folder, above & (0o7700 | (mode & 0o010 ? 0o070 : 0) | (mode & 0o001 ? 0o007 : 0)));
    }
    return known.get(folder) as number;
  };
}

/** `files` maps each name in the archive to its path on disk. */
function pack(
  file: string,
  emptyFolder: string,
  files: Map<string, string>,
  allowedIn: (folder: string) => number,
): void {
  const names = [".", ...files.keys()].values();
  create(
    {
      file,
      sync: true,
      portable: true,
      noMtime: true,
      noDirRecurse: true,
      preservePaths: true,
      // Whether two files are hard links of each other is no part of the code.
      linkCache: Object.assign(new Map(), { get: () => undefined }),
      onWriteEntry(entry) {
        entry.path = names.next().value as string;
        if (entry.stat?.isFile()) entry.stat.mode &= ~0o7777 | allowedIn(dirname(entry.absolute));
      },
    },
    [emptyFolder, ...files.values()],
  );
}

/** The recipe's own files, each under a name that keeps their relative imports working. */
function placeRecipe(
  project: string,
  recipe: RecipeFiles | undefined,
): { stored: Map<string, string>; nameOf(file: string): string } {
  const packaged = (file: string): boolean => file !== recipe?.file && file.split(sep).includes("node_modules");
  const inputs = recipe ? [recipe.file, ...recipe.inputs].filter((file) => !packaged(file)) : [];
  const holdsAll = (dir: string): boolean => inputs.every((file) => isFileIn(dir, file));
  let root = holdsAll(project) ? project : dirname(inputs[0] as string);
  while (!holdsAll(root) && dirname(root) !== root) root = dirname(root);
  const inPackage = recipe?.file.split(sep).includes("node_modules");
  if (inPackage && recipe) root = dirname(recipe.file);
  const nameOf = (file: string): string => join(root === project && !inPackage ? "" : OUTSIDE, relative(root, file));
  return { stored: new Map(inputs.map((file) => [nameOf(file), file])), nameOf };
}

function isFileIn(dir: string, file: string): boolean {
  return relative(dir, file).split(sep)[0] !== ".." && existsSync(file);
}

function describeSize(dir: string, files: readonly string[]): { excess?: string; warning?: string } {
  const sized = files.map((file) => ({ file, size: lstatSync(join(dir, file)).size }));
  const total = sized.reduce((sum, { size }) => sum + size, 0);
  if (total <= WARNING_BYTES) return {};
  const largest = sized.sort((a, b) => b.size - a.size).slice(0, 5);
  const details = [
    "The largest files:",
    ...largest.map(({ file, size }) => `  ${formatBytes(size).padStart(10)}  ${file}`),
    "Add them to .gitignore, or to code.exclude in recipe.yaml.",
  ].join("\n");
  if (total <= LIMIT_BYTES) return { warning: `The code snapshot is ${formatBytes(total)}. ${details}` };
  return {
    excess: `The code snapshot would be ${formatBytes(total)}, over the limit of ${formatBytes(LIMIT_BYTES)}. ${details}`,
  };
}
