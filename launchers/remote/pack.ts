import { gzipSync } from "node:zlib";
import { Header, Pax } from "tar";

/** A path that ends in a slash stands for a folder. */
export type PackedFile = readonly [path: string, content: Buffer, mode?: number];

const BLOCK_BYTES = 512;

/** A gzipped tar of these files. The library's `Pack` makes two streams a file, and takes nearly three times as long. */
export async function packFiles(files: Iterable<PackedFile>): Promise<Buffer> {
  const blocks: Buffer[] = [];
  for (const [path, content, mode = 0o644] of files) {
    const type = path.endsWith("/") ? "Directory" : "File";
    const header = Buffer.alloc(BLOCK_BYTES);
    const needsPax = new Header({ path, type, mode, size: content.length, mtime: new Date(0) }).encode(header);
    if (needsPax) blocks.push(new Pax({ path }).encode());
    blocks.push(header, content, Buffer.alloc(-content.length & (BLOCK_BYTES - 1)));
  }
  return gzipSync(Buffer.concat([...blocks, Buffer.alloc(2 * BLOCK_BYTES)]), { level: 1 });
}
