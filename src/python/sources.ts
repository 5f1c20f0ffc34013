import { readFileSync } from "node:fs";
import { join } from "node:path";
import { list } from "tar";
import { unlessDiskFails } from "../base/disk-failure.ts";
import type { Sources } from "./task-imports.ts";

/** The code of a snapshot that has just been taken, whose files are still those of the project. */
export function sourcesOnDisk(project: string, files: readonly string[]): Sources {
  return { paths: new Set(files), read: (path) => unlessDiskFails(() => readFileSync(join(project, path), "utf8")) };
}

/** The code of a recorded snapshot. Undefined if it cannot be read, which the upload reports. */
export function sourcesInArchive(file: string): Sources | undefined {
  const contents = new Map<string, Buffer[]>();
  return unlessDiskFails(() => {
    list({
      file,
      sync: true,
      onReadEntry(entry) {
        const chunks: Buffer[] = [];
        contents.set(entry.path, chunks);
        if (entry.path.endsWith(".py")) entry.on("data", (chunk: Buffer) => chunks.push(Buffer.from(chunk)));
      },
    });
    return { paths: new Set(contents.keys()), read: (path: string) => `${Buffer.concat(contents.get(path) ?? [])}` };
  });
}
