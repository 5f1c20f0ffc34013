import { existsSync, readFileSync } from "node:fs";
import { SourceMap, type SourceMapPayload, type SourceMapping } from "node:module";
import { dirname, join, relative, sep } from "node:path";
import { fileURLToPath } from "node:url";
import { packageDir } from "../../base/install-paths.ts";
import type { Path } from "../../config/paths.ts";
import { findProject } from "../../project/project.ts";
import { keyLines } from "./key-lines.ts";

/** A call that the user's code made into this library. Its place is worked out on first need. */
export interface CallSite {
  readonly stack: string;
  place?: SourcePosition | null;
  lines?: Map<string, number>;
}

export interface SourcePosition {
  /** Relative to the project, so that it is the same on every machine. */
  file: string;
  /** Both count from 1. */
  line: number;
  column: number;
  text: string;
}

export function captureSite(): CallSite {
  return { stack: new Error().stack ?? "" };
}

/** The `file:line` of a key in the call's arguments. `path` starts with the argument's position. */
export function originOf(site: CallSite, path: Path): string {
  if (site.place === undefined) site.place = placeIn(site.stack) ?? null;
  if (site.place === null) return "the recipe";
  site.lines ??= keyLines(site.place.text, site.place.line, site.place.column);
  // A wrapper such as trainingRecipe takes at its top level what defineRecipe takes under `config`.
  const keys = path[1] === "config" && !site.lines.has("0.config") ? path.toSpliced(1, 1) : path;
  for (let length = keys.length; length > 1; length--) {
    const line = site.lines.get(keys.slice(0, length).join("."));
    if (line !== undefined) return `${site.place.file}:${line}`;
  }
  return `${site.place.file}:${site.place.line}`;
}

const bundles = new Map<string, { payload: SourceMapPayload; map: SourceMap }>();

/** Lets frames in a built recipe be traced to its sources. */
export function registerBundle(file: string, payload: SourceMapPayload): void {
  bundles.set(file, { payload, map: new SourceMap(payload) });
}

/** The innermost frame of a stack trace that is in the user's own code. */
export function placeIn(stack: string): SourcePosition | undefined {
  for (const [, location = "", line, column] of stack.matchAll(/^\s+at (?:.*? \()?(?:async )?(.+):(\d+):(\d+)\)?$/gm)) {
    const file = location.startsWith("file://") ? fileURLToPath(location) : location;
    const bundle = bundles.get(file);
    if (bundle) {
      const entry = bundle.map.findEntry(Number(line) - 1, Number(column) - 1) as Partial<SourceMapping>;
      const { originalSource = "", originalLine = 0, originalColumn = 0 } = entry;
      const text = bundle.payload.sourcesContent[bundle.payload.sources.indexOf(originalSource)] ?? "";
      return { file: originalSource, line: originalLine + 1, column: originalColumn + 1, text };
    }
    if (isOurs(file) || !existsSync(file)) continue;
    const name = originName(file, findProject(dirname(file)).dir);
    return { file: name, line: Number(line), column: Number(column), text: readFileSync(file, "utf8") };
  }
  return undefined;
}

/** How a file is named in a plan: relative to the project, or by its package. */
export function originName(file: string, root: string): string {
  const shipped = join(packageDir(), "recipes") + sep;
  if (file.startsWith(shipped)) return `recipe-run/recipes/${file.slice(shipped.length)}`;
  return relative(root, file).replace(/^.*node_modules\//, "");
}

let ownFolders: string[] | undefined;

function isOurs(file: string): boolean {
  ownFolders ??= ["dist", "src", "schemas", "node_modules"].map((name) => join(packageDir(), name) + sep);
  return ownFolders.some((folder) => file.startsWith(folder));
}

/** A line of source, with a mark under one column. */
export function excerpt(text: string, line: number, column: number): string {
  const gutter = `  ${line} | `;
  return `${gutter}${text}\n${" ".repeat(gutter.length)}${text.slice(0, column - 1).replace(/\S/g, " ")}^`;
}
