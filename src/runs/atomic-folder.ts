import { randomBytes } from "node:crypto";
import { accessSync, constants, existsSync, mkdirSync, renameSync, rmSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { codeOf } from "../config/errors.ts";

/** Fills a hidden folder and renames it to `dir`, which so appears whole. False if `dir` was taken. */
export function buildAtomically(dir: string, fill: (draft: string) => void): boolean {
  const draft = join(dirname(dir), `.${basename(dir)}.${randomBytes(4).toString("hex")}`);
  checkWritable(draft);
  mkdirSync(draft, { recursive: true });
  try {
    fill(draft);
    renameSync(draft, dir);
    return true;
  } catch (error) {
    rmSync(draft, { recursive: true, force: true });
    if (codeOf(error) === "ENOTEMPTY" || codeOf(error) === "EEXIST") return false;
    throw error;
  }
}

/** Gives the nearest folder that exists. Node's recursive mkdir would report a read-only disk as a missing folder. */
export function checkWritable(dir: string): string {
  if (!existsSync(dir)) return checkWritable(dirname(dir));
  accessSync(dir, constants.W_OK);
  return dir;
}
