import { existsSync, lstatSync, readdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { extract } from "tar";
import { UsageError } from "../../config/errors.ts";
import { buildAtomically } from "../atomic-folder.ts";
import type { RunFolder } from "../folder.ts";
import { unlessMissing } from "../local-host.ts";

/** The run's own writable copy of its snapshot, which is kept across attempts. */
export function workDir(run: RunFolder): string {
  return run.path("work", run.code().code_hash.slice(0, 12));
}

/**
 * Unpacks a snapshot into `dir`, unless it is there. What the project has besides, such as ignored
 * data and node_modules, is linked in, so that relative paths mean what they do in the project.
 */
export function unpackCode(file: string, dir: string, project: string): void {
  if (!existsSync(dir)) {
    if (!existsSync(file)) {
      throw new UsageError(`The recorded code, ${file}, is gone. \`recipe resume --current-code\` takes today's.`);
    }
    // preservePaths keeps symbolic links to absolute paths as they are.
    buildAtomically(dir, (draft) => extract({ file, cwd: draft, sync: true, preservePaths: true, noMtime: true }));
  }
  linkMissing(project, dir);
}

function linkMissing(from: string, to: string): void {
  for (const entry of unlessMissing(() => readdirSync(from, { withFileTypes: true })) ?? []) {
    if (entry.name === ".git" || entry.name === "__pycache__") continue;
    const [original, copy] = [join(from, entry.name), join(to, entry.name)];
    const present = lstatSync(copy, { throwIfNoEntry: false });
    if (!present) symlinkSync(original, copy);
    else if (present.isDirectory() && entry.isDirectory()) linkMissing(original, copy);
  }
}
