import { createReadStream, statSync } from "node:fs";
import { pipeline } from "node:stream/promises";
import { createGzip, gzipSync } from "node:zlib";
import { unlessMissing } from "./missing.ts";

// zlib.crc32 needs Node 20.15. A gzip stream ends in the same sum, and at level 0 it compresses nothing.
const STORE = { level: 0, chunkSize: 1 << 20 };
const TRAILER_BYTES = 8;

/** The CRC-32 of some bytes, as eight hexadecimal digits. */
export function crc32(bytes: Buffer): string {
  return sumInTrailer(gzipSync(bytes, { level: 0 }));
}

/** The CRC-32 of each file, or undefined for one that does not exist. Hard links to one file are read once. */
export async function fileChecksums(paths: readonly string[]): Promise<(string | undefined)[]> {
  const known = new Map<string, string>();
  const sums: (string | undefined)[] = [];
  for (const path of paths) {
    const stats = unlessMissing(() => statSync(path, { bigint: true }));
    const identity = `${stats?.dev} ${stats?.ino}`;
    const sum = stats && (known.get(identity) ?? (await fileChecksum(path)));
    if (sum) known.set(identity, sum);
    sums.push(sum);
  }
  return sums;
}

async function fileChecksum(path: string): Promise<string | undefined> {
  let tail = Buffer.alloc(0);
  try {
    await pipeline(createReadStream(path, { highWaterMark: STORE.chunkSize }), createGzip(STORE), async (chunks) => {
      for await (const chunk of chunks) {
        tail = Buffer.concat([tail.subarray(-TRAILER_BYTES), chunk.subarray(-TRAILER_BYTES)]);
      }
    });
  } catch (error) {
    return unlessMissing(() => {
      throw error;
    });
  }
  return sumInTrailer(tail);
}

function sumInTrailer(gzip: Buffer): string {
  const sum = gzip.readUInt32LE(gzip.length - TRAILER_BYTES);
  return sum.toString(16).padStart(8, "0");
}
