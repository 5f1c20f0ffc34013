import { createHash } from "node:crypto";
import { closeSync, openSync, readSync } from "node:fs";

export function digest(content: string | Uint8Array): string {
  return createHash("sha256").update(content).digest("hex").slice(0, 32);
}

/** SHA-256 of a file, or of its first `length` bytes. */
export function hashFile(file: string, length = Number.POSITIVE_INFINITY): string {
  const [hash, buffer, descriptor] = [createHash("sha256"), Buffer.allocUnsafe(1 << 18), openSync(file, "r")];
  try {
    for (let left = length; ; ) {
      const count = readSync(descriptor, buffer, 0, Math.min(left, buffer.length), null);
      if (count === 0) return hash.digest("hex");
      hash.update(buffer.subarray(0, count));
      left -= count;
    }
  } finally {
    closeSync(descriptor);
  }
}
