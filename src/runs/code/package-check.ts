// The copy of this package that jobs use on a cluster carries a list of checksums, and its folder is named after the list.
import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";
import { basename, join } from "node:path";
import { unlessMissing } from "../../base/missing.ts";
import { some } from "../../base/wording.ts";

/** In the format of `sha256sum`. */
export const CHECKSUMS_FILE = "SHA256SUMS";

const sha256 = (content: Buffer): string => createHash("sha256").update(content).digest("hex");

export function checksumList(files: readonly (readonly [string, Buffer])[]): Buffer {
  return Buffer.from(files.map(([path, content]) => `${sha256(content)}  ${path}\n`).join(""));
}

export function packageName(checksums: Buffer): string {
  return sha256(checksums).slice(0, 16);
}

/** Says what is wrong with the package in a cluster's `package/NAME`. Undefined if it is intact. */
export function packageDamage(dir: string): string | undefined {
  const read = (path: string): Buffer | undefined => unlessMissing(() => readFileSync(join(dir, path)));
  const list = read(CHECKSUMS_FILE);
  const differs = ([, hash, path = ""]: RegExpMatchArray): boolean => {
    const content = read(path);
    return !content || sha256(content) !== hash;
  };
  const damaged =
    list && packageName(list) === basename(dir)
      ? [...`${list}`.matchAll(/^(\w+) {2}(.+)$/gm)].filter(differs).map(([, , path = ""]) => path)
      : [CHECKSUMS_FILE];
  if (damaged.length === 0) return undefined;
  return `The copy of recipe-run on the cluster, ${dir}, has missing or damaged files: ${some(damaged)}. A purge of scratch space may be the cause. \`recipe resume\` sends them again.`;
}
