import { gzipSync } from "node:zlib";
import { Header, PackSync, ReadEntry } from "tar";

/** A path that ends in a slash stands for a folder. */
export type PackedFile = readonly [path: string, content: Buffer, mode?: number];

/** A gzipped tar of these files. */
export async function packFiles(files: Iterable<PackedFile>): Promise<Buffer> {
  const chunks: Buffer[] = [];
  const pack = new PackSync({ portable: true });
  pack.on("data", (chunk) => chunks.push(chunk));
  for (const [path, content, mode = 0o644] of files) {
    const type = path.endsWith("/") ? "Directory" : "File";
    const entry = new ReadEntry(new Header({ path, type, mode, size: content.length, mtime: new Date(0) }));
    const padded = Buffer.alloc(entry.startBlockSize);
    content.copy(padded);
    entry.end(padded);
    pack.add(entry);
  }
  await pack.end().promise();
  return gzipSync(Buffer.concat(chunks), { level: 1 });
}
