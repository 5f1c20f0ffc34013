import { existsSync } from "node:fs";
import { dirname, join } from "node:path";
import { isRecipeError } from "../../base/errors.ts";
import { commitOf, git, gitRecords } from "../../base/git.ts";

export interface GitState {
  commit: string | null;
  dirty: boolean;
  /** What git said, if there is a repository and git could not read it. */
  problem?: string;
}

export async function gitState(dir: string): Promise<GitState> {
  if (!repositoryAround(dir)) return { commit: null, dirty: false };
  try {
    const [commit, changes] = await Promise.all([
      commitOf(dir, "HEAD"),
      git(dir, ["status", "--porcelain", "--", "."]),
    ]);
    return { commit: commit ?? null, dirty: changes.length > 0 };
  } catch (error) {
    if (!isRecipeError(error)) throw error;
    return { commit: null, dirty: false, problem: error.message.replace(/^git \S+: (fatal: )?/, "Git says: ") };
  }
}

/** The paths below `dir` that git tracks, and those that it neither tracks nor ignores. Undefined if git cannot tell. */
export async function gitListing(dir: string): Promise<{ path: string; tracked: boolean }[] | undefined> {
  if (!repositoryAround(dir)) return undefined;
  try {
    const records = await gitRecords(dir, ["ls-files", "-t", "--cached", "--others", "--exclude-standard"]);
    return records.map((record) => ({ path: record.slice(2), tracked: !record.startsWith("?") }));
  } catch (error) {
    if (!isRecipeError(error)) throw error;
    return undefined;
  }
}

/** The nearest folder that has a `.git`. */
export function repositoryAround(dir: string): string | undefined {
  if (existsSync(join(dir, ".git"))) return dir;
  return dirname(dir) === dir ? undefined : repositoryAround(dirname(dir));
}
