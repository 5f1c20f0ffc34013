import { shellPath } from "../../../src/base/shell.ts";
import type { Connection } from "./connection.ts";

// Python sums gigabytes a second. A login node that lacks it still has gzip, whose output ends in the same sum.
const SEND_CHECKSUM = `
declare -A known
checksum() {
  if python3 -c 'import zlib' </dev/null 2>/dev/null; then
    python3 -c '
import sys, zlib
crc = 0
for block in iter(lambda: sys.stdin.buffer.read(1 << 20), b""):
    crc = zlib.crc32(block, crc)
print("%08x" % crc)'
  else
    (set -o pipefail; gzip -1 | tail -c 8 | od -An -N4 -tx4 --endian=little | tr -d ' ')
  fi
}

# send_checksum FILE: prints a line, which is empty if there is no such file.
send_checksum() {
  local identity
  identity=$(stat -L -c %d:%i -- "$1" 2>/dev/null) || { echo; return; }
  [[ \${known[$identity]-} ]] || known[$identity]=$(checksum <"$1") || [[ ! -e $1 ]] || exit 1
  echo "\${known[$identity]}"
}`;

/** Works out the CRC-32 of files where they are, so that none of them has to be downloaded. */
export async function remoteChecksums(
  connection: Connection,
  paths: readonly string[],
): Promise<(string | undefined)[]> {
  if (paths.length === 0) return [];
  const script = [SEND_CHECKSUM, ...paths.map((path) => `send_checksum ${shellPath(path)}`)].join("\n");
  const lines = (await connection.output("work out checksums", script)).toString().split("\n");
  return paths.map((_, index) => lines[index] || undefined);
}
