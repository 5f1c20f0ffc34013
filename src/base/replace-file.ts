import { randomUUID } from "node:crypto";
import { renameSync, rmSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { type Durability, syncPath } from "./sync-to-disk.ts";

/** Readers see the old content or the new, never a part. write-file-atomic's signal hooks would slow a large sweep. */
export function replaceFile(file: string, content: string | Buffer, { durable }: Durability = {}): void {
  const draft = `${file}.${randomUUID()}`;
  try {
    writeFileSync(draft, content);
    if (durable) syncPath(draft);
    renameSync(draft, file);
    if (durable) syncPath(dirname(file));
  } catch (error) {
    rmSync(draft, { force: true });
    throw error;
  }
}
