import { existsSync, mkdtempSync, realpathSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, relative, resolve } from "node:path";
import type { PrimaryChoice } from "../../schemas/code.ts";
import { UsageError } from "../base/errors.ts";
import { offer } from "../base/suggest.ts";
import { mapLeaves } from "../config/values.ts";
import { findProject } from "../project/project.ts";
import { isFileName, type RecipeFile } from "../recipe/load/find.ts";
import type { Library } from "../recipe/load/load.ts";
import { checkOut, type Mapping } from "./git/checkout.ts";
import { findRevision } from "./git/ref.ts";
import { compareVariants, type Report } from "./report.ts";
import type { Side } from "./side.ts";
import { compileVariants, isCalled, NO_RECIPES, ownRecipes, type Variant } from "./variants.ts";

export interface BaseOptions {
  library: Library;
  cwd: string;
  /** Recipes and files. All the project's recipes, if there are none. */
  names: readonly string[];
  /** Applied to both sides. */
  overrides: readonly string[];
  primary?: PrimaryChoice | undefined;
  notice(text: string): void;
}

/** Compares a project's recipes at a git ref with those in its working tree. */
export async function diffBase(ref: string, options: BaseOptions): Promise<Report> {
  const { library, overrides, names, primary } = options;
  const project = realpathSync(findProject(options.cwd).dir);
  const listed = ownRecipes(project);
  const now = chooseFiles(listed, project, (path) => path, options);
  // The working tree is built while git lays out the ref.
  const [before, after] = await Promise.all([
    compileAtRef(ref, project, listed, options),
    compileVariants(now, { library, overrides, primary, project }),
  ]);
  if (names.length === 0 && before.length + after.length === 0) throw new UsageError(NO_RECIPES);
  // A mistyped override would break both sides alike, and so pass for no difference.
  if (overrides.length > 0 && after[0] && after.every(({ side }) => !side)) {
    throw new UsageError(`${after[0].recipe}: ${after[0].error}`);
  }
  return { before: ref, after: "working tree", ...compareVariants(before, after) };
}

async function compileAtRef(ref: string, project: string, now: RecipeFile[], options: BaseOptions): Promise<Variant[]> {
  const { library, overrides, primary } = options;
  const revision = await findRevision(project, ref);
  const checkout = realpathSync(mkdtempSync(join(tmpdir(), "recipe-base-")));
  try {
    const moved = await checkOut(revision, checkout, options.notice);
    // A recipe's name grows by its folder when another file takes the same one, yet it is the same recipe.
    const today = new Map(now.map(({ file, name }) => [moved(file), name]));
    const old = ownRecipes(moved(project)).map((found) => ({ ...found, name: today.get(found.file) ?? found.name }));
    for (const name of options.names) {
      const one = { ...options, names: [name] };
      if (chooseFiles(old, project, moved, one).length + chooseFiles(now, project, (path) => path, one).length > 0)
        continue;
      const known = [...new Set([...now, ...old].map((recipe) => recipe.name))];
      throw new UsageError(`the project has no recipe ${name}, now or at the base. ${offer(name, known)}`);
    }
    const files = chooseFiles(old, project, moved, options);
    const variants = await compileVariants(files, {
      library,
      overrides,
      primary,
      project: moved(project),
      transient: true,
    });
    return variants.map((variant) => relocated(variant, checkout, revision.repository));
  } finally {
    rmSync(checkout, { recursive: true, force: true });
  }
}

/** What the names stand for on one side. */
function chooseFiles(listed: RecipeFile[], project: string, moved: Mapping, { names, cwd }: BaseOptions): RecipeFile[] {
  if (names.length === 0) return listed;
  return names.flatMap((name) => {
    const path = resolve(realpathSync(cwd), name);
    const file = moved(path);
    const found = listed.filter((recipe) => isCalled(recipe, name) || recipe.file === file);
    const isFile = found.length === 0 && isFileName(name) && existsSync(file);
    return isFile ? [{ name: relative(project, path), file, shipped: false }] : found;
  });
}

/** A recipe that builds paths from `import.meta` would otherwise seem to have changed each of them. */
function relocated({ side, error, ...variant }: Variant, from: string, to: string): Variant {
  const move = (leaf: unknown) => (typeof leaf === "string" ? leaf.replaceAll(from, () => to) : leaf);
  if (!side) return { ...variant, error: String(move(error)) };
  const { meta, ...values } = side;
  return { ...variant, side: { ...(mapLeaves(values, move) as Side), meta } };
}
