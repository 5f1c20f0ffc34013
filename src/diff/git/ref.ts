import { realpathSync } from "node:fs";
import { messageOf, UsageError } from "../../base/errors.ts";
import { commitOf, git } from "../../base/git.ts";
import { nearest } from "../../base/suggest.ts";

export interface Revision {
  /** The root of the working tree. */
  repository: string;
  commit: string;
}

/** Finds a ref in the repository around a folder, or says how to fetch it. */
export async function findRevision(dir: string, ref: string): Promise<Revision> {
  const top = await git(dir, ["rev-parse", "--show-toplevel"]).catch((error: unknown) => {
    if (!messageOf(error).includes("not a git repository")) throw error;
    throw new UsageError(`--base compares with a git ref, and ${dir} is not in a git repository.`);
  });
  const repository = realpathSync(String(top).trimEnd());
  const commit = await commitOf(repository, ref);
  if (commit === undefined) throw new UsageError(await missingRef(repository, ref));
  return { repository, commit };
}

async function missingRef(repository: string, ref: string): Promise<string> {
  const [, from, to] = /^(.+?)\.{2,3}(.*)$/.exec(ref) ?? [];
  if (from !== undefined) {
    const advice = `For what a branch has changed since it left ${from}:\n  recipe diff --base $(git merge-base ${from} ${to || "HEAD"})`;
    return `--base takes one commit, and ${ref} is a range. ${advice}`;
  }
  const words = async (...args: string[]): Promise<string[]> => String(await git(repository, args)).match(/\S+/g) ?? [];
  const [[shallow], remotes, known] = await Promise.all([
    words("rev-parse", "--is-shallow-repository"),
    words("remote"),
    words("for-each-ref", "--format=%(refname:short)"),
  ]);
  const name = ref.replace(/[~^].*/, "");
  if (shallow === "true") {
    const generations = [...ref.matchAll(/~(\d*)|\^/g)].reduce((sum, [, count]) => sum + Number(count || 1), 0);
    const isHere = (await commitOf(repository, name)) !== undefined;
    const fetch = isHere ? `git fetch --deepen=${generations || 1}` : fetchCommand(name, remotes, generations + 1);
    return `this shallow clone does not have ${ref}. Fetch it:\n  ${fetch}`;
  }
  const close = known.includes(name) ? undefined : nearest(name, known);
  const fetch = remotes.length > 0 ? `\nIf it has not been fetched yet:\n  ${fetchCommand(name, remotes)}` : "";
  return `${JSON.stringify(ref)} names no commit in this repository.${close ? ` Did you mean ${close}?` : ""}${fetch}`;
}

/** A clone of one branch stores no other unless it is told where, so each command names the place. */
function fetchCommand(name: string, remotes: readonly string[], depth?: number): string {
  const named = remotes.find((remote) => name.startsWith(`${remote}/`));
  const remote = named ?? remotes.find((candidate) => candidate === "origin") ?? remotes[0] ?? "origin";
  const fetch = depth === undefined ? `git fetch ${remote}` : `git fetch --depth=${depth} ${remote}`;
  if (named) return `${fetch} ${name.slice(named.length + 1)}:refs/remotes/${name}`;
  if (/^[\da-f]{40,64}$/.test(name)) return `${fetch} ${name}`;
  // A server cannot be asked for a commit by a short hash.
  if (/^[\da-f]{7,}$/.test(name)) return depth === undefined ? fetch : `git fetch --unshallow ${remote}`;
  return /^v?\d/.test(name) ? `${fetch} tag ${name}` : `${fetch} ${name}:${name}`;
}
