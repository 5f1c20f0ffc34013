// A run folder may be a copy of someone else's, and a link in it could lead to any file that this user can read.
import { lstatSync, readdirSync, realpathSync } from "node:fs";
import { join, sep } from "node:path";
import { UsageError } from "../../../base/errors.ts";
import { unlessMissing } from "../../../base/missing.ts";

/** Throws unless each of these parts of a run folder, with all that is in it, is ordinary files within that folder. */
export function checkContained(dir: string, names: readonly string[]): void {
  const seen = new Set<string>();
  const check = (path: string): void => {
    const stats = unlessMissing(() => lstatSync(path, { throwIfNoEntry: false }));
    if (!stats || stats.isFile() || seen.has(path)) return;
    seen.add(path);
    if (stats.isDirectory()) {
      const entries = unlessMissing(() => readdirSync(path, { withFileTypes: true })) ?? [];
      for (const entry of entries) if (!entry.isFile()) check(join(path, entry.name));
      return;
    }
    // Reading a named pipe would never end.
    if (!stats.isSymbolicLink()) throw new UsageError(`${path} is not an ordinary file, so this run is not read.`);
    // The links in which ranks leave their addresses lead nowhere.
    const target = unlessMissing(() => realpathSync(path));
    if (target?.startsWith(realpathSync(dir) + sep)) check(target);
    else if (target)
      throw new UsageError(`${path} is a link that leads out of the run's folder, so this run is not read.`);
  };
  for (const name of names) check(join(dir, name));
}
