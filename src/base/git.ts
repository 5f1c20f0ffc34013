import { execa } from "execa";
import { EnvironmentError } from "./errors.ts";

// A git hook sets these for its own repository, and they would misdirect a command that is meant for a submodule.
const env = { GIT_DIR: undefined, GIT_WORK_TREE: undefined, GIT_INDEX_FILE: undefined, GIT_OPTIONAL_LOCKS: "0" };

/** The output of a git command. Do not use it for `git diff`, which rewrites the index even without optional locks. */
export async function git(dir: string, args: readonly string[], input = ""): Promise<Buffer> {
  const options = { cwd: dir, env, input, encoding: "buffer", maxBuffer: 2 ** 30, stripFinalNewline: false } as const;
  const { failed, stdout, stderr, shortMessage } = await execa("git", args, { ...options, reject: false });
  if (!failed) return Buffer.from(stdout.buffer, stdout.byteOffset, stdout.length);
  throw new EnvironmentError(`git ${args[0]}: ${new TextDecoder().decode(stderr).trim() || shortMessage}`);
}

/** The records that a command prints under `-z`. */
export async function gitRecords(dir: string, [command = "", ...args]: readonly string[]): Promise<string[]> {
  return String(await git(dir, [command, "-z", ...args]))
    .split("\0")
    .slice(0, -1);
}

/** The commit that a ref names, if this clone has it. */
export async function commitOf(dir: string, ref: string): Promise<string | undefined> {
  const answer = String(await git(dir, ["cat-file", "--batch-check"], `${ref}^{commit}\n`));
  return /^([\da-f]+) commit /.exec(answer)?.[1];
}
