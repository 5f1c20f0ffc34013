// Patterns as Python reads them, since the worker has the final say. JavaScript's glob packages also expand braces.
import { lstatSync, readdirSync, statSync } from "node:fs";
import { isAbsolute } from "node:path";
import { unlessDiskFails } from "./disk-failure.ts";

/** A pattern of Python's `fnmatch`, with `*`, `?` and `[...]`. */
export function fnmatchPattern(pattern: string): RegExp {
  const source = pattern.replace(/\[(!?)(.[^\]]*)\]|\W/gs, (token, negated?: string, members?: string) => {
    const ascending = members?.replace(/(.)-(.)/gs, (range, low: string, high: string) => (low <= high ? range : ""));
    if (ascending !== undefined) return `[${negated && "^"}${ascending.replace(/[\\\]^]/g, "\\$&")}]`;
    return token === "*" ? ".*" : token === "?" ? "." : `\\${token}`;
  });
  return new RegExp(`^${source}$`, "s");
}

/** Whether Python's recursive `glob`, run in `cwd`, would find anything but folders. It stops at the first match. */
export function matchesAnyFile(pattern: string, cwd: string): boolean {
  return matchesBelow(isAbsolute(pattern) ? "/" : cwd, pattern.split("/").filter(Boolean));
}

function matchesBelow(path: string, parts: readonly string[]): boolean {
  const [part, ...rest] = parts;
  if (part === undefined) return isFileOrBrokenLink(path);
  if (!/[*?[]/.test(part)) return matchesBelow(`${path}/${part}`, rest);
  const all = unlessDiskFails(() => readdirSync(path));
  if (!all) return false;
  const names = all.filter((name) => part.startsWith(".") || !name.startsWith("."));
  if (part === "**") {
    const here = rest.length > 0 ? rest : ["*"];
    return matchesBelow(path, here) || names.some((name) => matchesBelow(`${path}/${name}`, parts));
  }
  const wanted = fnmatchPattern(part);
  return names.some((name) => wanted.test(name) && matchesBelow(`${path}/${name}`, rest));
}

function isFileOrBrokenLink(path: string): boolean {
  const stats = unlessDiskFails(() => statSync(path)) ?? unlessDiskFails(() => lstatSync(path));
  return stats !== undefined && !stats.isDirectory();
}
