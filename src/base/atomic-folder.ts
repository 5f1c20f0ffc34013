import { randomBytes } from "node:crypto";
import { accessSync, constants, existsSync, renameSync, rmSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { codeOf } from "./errors.ts";
import { makeFolder } from "./make-folder.ts";
import { type Durability, syncPath, syncTree } from "./sync-to-disk.ts";

/** Fills a hidden folder and renames it to `dir`, which so appears whole. False if `dir` was taken. */
export function buildAtomically(dir: string, fill: (draft: string) => void, { durable }: Durability = {}): boolean {
  const draft = join(dirname(dir), `.${basename(dir)}.${randomBytes(4).toString("hex")}`);
  makeFolder(draft);
  try {
    fill(draft);
    if (durable) syncTree(draft);
    renameSync(draft, dir);
    if (durable) syncPath(dirname(dir));
    return true;
  } catch (error) {
    rmSync(draft, { recursive: true, force: true });
    if (codeOf(error) === "ENOTEMPTY" || codeOf(error) === "EEXIST") return false;
    throw error;
  }
}

/** Throws unless `dir` can be written or made. Gives the nearest folder that exists. */
export function checkWritable(dir: string): string {
  if (!existsSync(dir)) return checkWritable(dirname(dir));
  accessSync(dir, constants.W_OK);
  return dir;
}
