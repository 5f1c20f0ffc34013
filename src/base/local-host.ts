import { closeSync, fstatSync, lstatSync, openSync, readdirSync, readSync, statSync } from "node:fs";
import { rm } from "node:fs/promises";
import { join } from "node:path";
import { fileChecksums } from "./crc32.ts";
import type { FileEntry, Host, ReadRequest, StoredFile } from "./host.ts";
import { unlessMissing } from "./missing.ts";

export const localHost: Host = {
  list: async (dir) => listFiles(dir, ""),
  measure: async (paths) => paths.flatMap(storedFiles),
  read: async (requests) => requests.map(readRange),
  modifiedTimes: async (paths) => paths.map((path) => unlessMissing(() => statSync(path).mtimeMs / 1000)),
  checksums: fileChecksums,
  async remove(paths) {
    for (const path of paths) await rm(path, { recursive: true, force: true });
  },
};

export function readRange({ path, offset = 0, length = Number.POSITIVE_INFINITY }: ReadRequest): Buffer | undefined {
  const file = unlessMissing(() => openSync(path, "r"));
  if (file === undefined) return undefined;
  try {
    const buffer = Buffer.allocUnsafe(Math.max(0, Math.min(length, fstatSync(file).size - offset)));
    return buffer.subarray(0, readSync(file, buffer, 0, buffer.length, offset));
  } finally {
    closeSync(file);
  }
}

function storedFiles(path: string): StoredFile[] {
  const stats = unlessMissing(() => lstatSync(path, { bigint: true }));
  if (stats?.isFile())
    return [{ inode: `${stats.dev}:${stats.ino}`, links: Number(stats.nlink), size: Number(stats.size) }];
  const names = stats?.isDirectory() ? unlessMissing(() => readdirSync(path)) : undefined;
  return (names ?? []).flatMap((name) => storedFiles(join(path, name)));
}

function listFiles(root: string, folder: string): FileEntry[] {
  const entries = unlessMissing(() => readdirSync(join(root, folder), { withFileTypes: true })) ?? [];
  return entries.flatMap((entry) => {
    const path = join(folder, entry.name);
    if (entry.isDirectory()) return listFiles(root, path);
    const stats = unlessMissing(() => statSync(join(root, path)));
    return stats?.isFile() ? [{ path, size: stats.size }] : [];
  });
}
