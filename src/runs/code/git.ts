import { execa } from "execa";

/** The output of a git command that only reads. Undefined where it fails, as outside a repository. */
export async function askGit(dir: string, args: readonly string[]): Promise<string | undefined> {
  const { failed, stdout } = await execa("git", ["--no-optional-locks", ...args], { cwd: dir, reject: false });
  return failed ? undefined : stdout;
}

export async function gitState(dir: string): Promise<{ commit: string | null; dirty: boolean }> {
  const [commit, changes] = await Promise.all([
    askGit(dir, ["rev-parse", "HEAD"]),
    askGit(dir, ["status", "--porcelain", "--", "."]),
  ]);
  return { commit: commit ?? null, dirty: Boolean(changes) };
}
