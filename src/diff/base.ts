import { existsSync, mkdtempSync, realpathSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, relative, resolve } from "node:path";
import { UsageError } from "../config/errors.ts";
import { offer } from "../config/suggest.ts";
import { mapLeaves } from "../config/values.ts";
import type { RecipeFile } from "../plan/find.ts";
import type { Library } from "../plan/load.ts";
import { findProject } from "../plan/places.ts";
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
  notice(text: string): void;
}

/** Compares a project's recipes at a git ref with those in its working tree. */
export async function diffBase(ref: string, options: BaseOptions): Promise<Report> {
  const project = realpathSync(findProject(options.cwd).dir);
  const revision = await findRevision(project, ref);
  const checkout = realpathSync(mkdtempSync(join(tmpdir(), "recipe-base-")));
  try {
    const moved = await checkOut(revision, checkout, options.notice);
    const [old, now] = chooseFiles(project, moved, options);
    const { library, overrides } = options;
    const [before, after] = await Promise.all([
      compileVariants(old, { library, overrides, project: moved(project), transient: true }),
      compileVariants(now, { library, overrides, project }),
    ]);
    // A mistyped override would break both sides alike, and so pass for no difference.
    if (overrides.length > 0 && after[0] && after.every(({ side }) => !side)) {
      throw new UsageError(`${after[0].recipe}: ${after[0].error}`);
    }
    const inPlace = before.map((variant) => relocated(variant, checkout, revision.repository));
    return { before: ref, after: "working tree", ...compareVariants(inPlace, after) };
  } finally {
    rmSync(checkout, { recursive: true, force: true });
  }
}

function chooseFiles(project: string, moved: Mapping, { names, cwd }: BaseOptions): [RecipeFile[], RecipeFile[]] {
  const now = ownRecipes(project);
  // A recipe's name grows by its folder when another file takes the same one, yet it is the same recipe.
  const today = new Map(now.map(({ file, name }) => [moved(file), name]));
  const old = ownRecipes(moved(project)).map((found) => ({ ...found, name: today.get(found.file) ?? found.name }));
  if (names.length === 0 && old.length + now.length === 0) throw new UsageError(NO_RECIPES);
  if (names.length === 0) return [old, now];

  const pairs = names.map((name) => {
    const file = resolve(realpathSync(cwd), name);
    const sides = [
      { listed: old, file: moved(file) },
      { listed: now, file },
    ].map(({ listed, file: path }) => {
      const found = listed.filter((recipe) => isCalled(recipe, name) || recipe.file === path);
      const isFile = found.length === 0 && /\.(m?[jt]s|ya?ml)$/.test(name) && existsSync(path);
      return isFile ? [{ name: relative(project, file), file: path, shipped: false }] : found;
    });
    if (sides.flat().length > 0) return sides;
    const known = [...new Set([...now, ...old].map((recipe) => recipe.name))];
    throw new UsageError(`the project has no recipe ${name}, now or at the base. ${offer(name, known)}`);
  });
  return [pairs.flatMap(([before = []]) => before), pairs.flatMap(([, after = []]) => after)];
}

/** A recipe that builds paths from `import.meta` would otherwise seem to have changed each of them. */
function relocated({ side, error, ...variant }: Variant, from: string, to: string): Variant {
  const move = (leaf: unknown) => (typeof leaf === "string" ? leaf.replaceAll(from, () => to) : leaf);
  if (!side) return { ...variant, error: String(move(error)) };
  const { meta, ...values } = side;
  return { ...variant, side: { ...(mapLeaves(values, move) as Side), meta } };
}
