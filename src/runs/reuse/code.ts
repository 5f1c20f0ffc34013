// Whether the project has changed in a way that concerns an earlier run.
import { statSync } from "node:fs";
import { basename, join, resolve } from "node:path";
import { type Use, useSchema } from "../../../schemas/pipeline.ts";
import { unlessDiskFails } from "../../base/disk-failure.ts";
import type { Workspace } from "../../project/settings.ts";
import { OUTSIDE } from "../code/archive.ts";
import type { Digests, Manifest } from "./digests.ts";

/** Python files count when they are used. The others reach a run only through its plan, if at all. */
const NOT_READ_NATIVELY =
  /\.(py|md|[cm]?ts)$|(^|\/)report-[\w-]+\.html$|^(recipe\.yaml|snapshots\/.*\.yaml)$|(^|\/)\.gitignore$/i;

/** The recorded files that differ from the project's today. `files` are those that a new snapshot would hold. */
export function changedFiles(then: Manifest, files: readonly string[], project: string, digests: Digests): string[] {
  const paths = new Set([...then.keys(), ...files].filter((path) => !path.startsWith(`${OUTSIDE}/`)));
  return [...paths].filter((path) => then.get(path) !== digests.asRecorded(join(project, path))).sort();
}

/** The lines of an attempt's logs of use. Undefined unless all are whole. */
export function parseUses(logs: readonly (Buffer | undefined)[]): Use[] | undefined {
  try {
    const parsed = logs.map((log) =>
      `${log}`
        .trimEnd()
        .split("\n")
        .map((line) => useSchema.parse(JSON.parse(line))),
    );
    // The worker begins each log with this line, and empties one that it cannot keep.
    const isWhole = parsed.length > 0 && parsed.every(([first]) => first?.[1] === "recipe_worker");
    return isWhole ? parsed.flat() : undefined;
  } catch {
    return undefined;
  }
}

export interface CodeUse {
  /** Undefined if they are not known. */
  uses: readonly Use[] | undefined;
  /** The task is no Python, or has started other programs. */
  isOpaque: boolean;
  /** The stage lists its inputs, so nothing is guessed. */
  listsInputs: boolean;
  /** The recipe's own files and configs, relative to the project. */
  composed: ReadonlySet<string>;
  /** The paths of the snapshot that the run had. */
  then: Manifest;
}

/** Those of the changed files that the run used, or may have. */
export function relevantChanges(changed: readonly string[], use: CodeUse, { dir }: Workspace): string[] {
  const { uses, isOpaque, listsInputs, composed, then } = use;
  if (!uses || (isOpaque && !listsInputs)) return [...changed];
  const noted = (kind: Use[0]): Set<string> => new Set(uses.flatMap((line) => (line[0] === kind ? line[1] : [])));
  const [read, listed, imported] = [noted("read"), noted("list"), noted("import")];
  const heldThen = (path: string): boolean => [...then.keys()].some((held) => `${held}/`.startsWith(`${path}/`));
  const isHere = (path: string): boolean => unlessDiskFails(() => statSync(join(dir, path))) !== undefined;
  return changed.filter((path) => {
    // A Hydra program is given its composed config, and does not depend on the files that it opens for that.
    if (read.has(path) && !(composed.has(path) && /\.ya?ml$/.test(path) && imported.has("hydra"))) return true;
    if (!listsInputs && !NOT_READ_NATIVELY.test(path) && !composed.has(path)) return true;
    // A new file or folder changes the listing of the folder above it, and a new module may hide another.
    const parts = path.split("/");
    return parts.some((name, depth) => {
      const [above, entry] = [parts.slice(0, depth).join("/") || ".", parts.slice(0, depth + 1).join("/")];
      const matters =
        listed.has(above) || read.has(entry) || (path.endsWith(".py") && imported.has(basename(name, ".py")));
      return matters && heldThen(entry) !== isHere(entry);
    });
  });
}

/** Files outside the recorded code that the run used, and whose size or time is another now. */
export function touchedFiles(uses: readonly Use[], { dir }: Workspace): string[] {
  const written = new Set(uses.flatMap(([kind, path]) => (kind === "wrote" ? path : [])));
  return uses.flatMap(([kind, path, stamp]) => {
    // A program often asks whether its own output is there yet.
    if (kind !== "unrecorded" && (kind !== "probed" || written.has(path))) return [];
    const stats = unlessDiskFails(() => statSync(resolve(dir, path), { bigint: true }));
    if (stamp === "folder") return stats?.isDirectory() ? [] : path;
    return stamp === (stats ? `${stats.size} ${stats.mtimeNs}` : "absent") ? [] : path;
  });
}
