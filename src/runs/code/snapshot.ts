import { createHash } from "node:crypto";
import { createReadStream, existsSync, lstatSync } from "node:fs";
import { dirname, join, relative, resolve, sep } from "node:path";
import { pipeline } from "node:stream/promises";
import { create } from "tar";
import type { CodeRecord } from "../../../schemas/code.ts";
import type { Plan } from "../../../schemas/plan.ts";
import type { Dialog } from "../../base/dialog.ts";
import { UsageError } from "../../base/errors.ts";
import { scratchFolder } from "../../base/scratch.ts";
import { formatBytes } from "../../base/units.ts";
import type { Workspace } from "../../project/settings.ts";
import { trainingOf } from "../../training/training-plan.ts";
import { gitState } from "./git.ts";
import { projectFiles } from "./project-files.ts";

const LIMIT_BYTES = 2 ** 30;
/** Where a snapshot keeps a recipe that is not wholly inside its project. */
const OUTSIDE = ".recipe/sources";

export const PARTIAL_CODE = "only the recipe and its imports were recorded, so all other files are today's";

export interface RecipeFiles {
  /** What finds the recipe again in the project. */
  name: string;
  file: string;
  inputs: readonly string[];
}

export interface Snapshot {
  record: CodeRecord;
  /** The tar file. */
  file: string;
  files?: string[];
  /** Removes what was made for this launch alone. */
  discard?(): void;
}

export interface SnapshotOptions {
  recipe: RecipeFiles | undefined;
  plan: Plan;
  /** The run works in the project itself, so it can go ahead without a whole snapshot. */
  inPlace: boolean;
  dialog: Dialog;
}

/** Packs the project as it is now. The same content always gives the same bytes, and so the same hash. */
export async function takeSnapshot(workspace: Workspace, options: SnapshotOptions): Promise<Snapshot> {
  const [git, listed] = await Promise.all([
    gitState(workspace.dir),
    workspace.hasProjectRoot ? projectFiles(workspace) : [],
  ]);
  const excess = describeExcess(workspace.dir, listed);
  if (excess && !options.inPlace) throw new UsageError(excess);
  if (excess) options.dialog.notice(`warning: ${excess}\nThis run records only the recipe and its imports.`);

  const { recipe, plan } = options;
  const { stored, nameOf } = placeRecipe(workspace.dir, recipe);
  const script = plan.task && "script" in plan.task ? plan.task.script : undefined;
  const scripts = script && isFileIn(workspace.dir, resolve(workspace.dir, script)) ? [script] : [];
  for (const file of [...(excess ? [] : listed), ...scripts]) {
    stored.set(relative(workspace.dir, resolve(workspace.dir, file)), resolve(workspace.dir, file));
  }

  const scratch = scratchFolder();
  const file = join(scratch.dir, "code.tar");
  const files = [...stored.keys()].sort();
  pack(file, scratch.dir, new Map(files.map((name) => [name, stored.get(name) as string])));
  const hash = createHash("sha256");
  await pipeline(createReadStream(file), hash);
  // Our trainer needs nothing of the folder, but the user's own program may import anything in it.
  const partial = excess !== undefined || (!workspace.hasProjectRoot && !trainingOf(plan));
  const source = recipe ? { name: recipe.name, file: nameOf(recipe.file) } : null;
  return {
    record: { ...git, code_hash: hash.digest("hex"), partial, source },
    file,
    files,
    discard: scratch.discard,
  };
}

/** `files` maps each name in the archive to its path on disk. */
function pack(file: string, emptyFolder: string, files: Map<string, string>): void {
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

function describeExcess(dir: string, files: readonly string[]): string | undefined {
  const sized = files.map((file) => ({ file, size: lstatSync(join(dir, file)).size }));
  const total = sized.reduce((sum, { size }) => sum + size, 0);
  if (total <= LIMIT_BYTES) return undefined;
  const largest = sized.sort((a, b) => b.size - a.size).slice(0, 5);
  return [
    `The code snapshot would be ${formatBytes(total)}, over the limit of ${formatBytes(LIMIT_BYTES)}. The largest files:`,
    ...largest.map(({ file, size }) => `  ${formatBytes(size).padStart(10)}  ${file}`),
    "Add them to .gitignore, or to code.exclude in recipe.yaml.",
  ].join("\n");
}
