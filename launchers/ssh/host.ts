import type { Host } from "../../src/runs/host.ts";
import { shellQuote } from "../../src/runs/shell.ts";
import type { Connection } from "./connection.ts";

/** The files of a Linux machine at the other end of a connection. */
export function remoteHost(connection: Connection): Host {
  return {
    async list(dir) {
      // A checkpoint may be pruned while it is being listed, which makes find fail for nothing.
      const script = `[[ -d ${shellPath(dir)} ]] || exit 0
        cd ${shellPath(dir)} && { find . -type f -printf '%s %P\\0'; true; }`;
      const listing = (await connection.output(`list ${dir}`, script)).toString();
      return [...listing.matchAll(/(\d+) ([^\0]*)\0/g)].map(([, size, path = ""]) => ({ path, size: Number(size) }));
    },

    async read(requests) {
      if (requests.length === 0) return [];
      const calls = requests.map(
        ({ path, offset, length }) => `send ${shellPath(path)} ${offset ?? 0} ${length ?? ""}`,
      );
      const parts = splitParts(await connection.output("read files", [SEND_FILE, ...calls].join("\n")));
      return parts.map(({ data }) => data);
    },

    async remove(paths) {
      const input = () => [Buffer.from(paths.map((path) => `${path.replace(/^~\//, "./")}\0`).join(""))];
      if (paths.length > 0) await connection.output("remove files", "xargs -0 rm -rf --", { input });
    },
  };
}

/** A path as one shell word, in which a leading `~/` still means the home folder. */
export function shellPath(path: string): string {
  return path.startsWith("~/") ? `~/${shellQuote(path.slice(2))}` : shellQuote(path);
}

/**
 * Defines `send FILE OFFSET [LENGTH]`, which prints one part: a line, and as many bytes as it says.
 * The size comes from the open file, because NFS may answer a plain stat from its cache.
 */
const SEND_FILE = `send() {
  [[ -f $1 ]] || { echo -; return; }
  local size
  size=$(wc -c <"$1") || exit
  ((size = size > $2 ? size - $2 : 0, size = size < \${3:-size} ? size : \${3:-size}))
  echo "$size"
  dd if="$1" iflag=skip_bytes,count_bytes skip="$2" count="$size" bs=64K status=none || exit
}`;

/** Reads output made of a line `SIZE LABEL` and then SIZE bytes, over and over. A size of `-` stands for no data. */
export function splitParts(output: Buffer): { label: string; data: Buffer | undefined }[] {
  const parts = [];
  for (let at = 0; at < output.length; ) {
    const end = output.indexOf("\n", at);
    const [, size, label = ""] = /^(\d+|-) ?(.*)$/.exec(output.toString("utf8", at, end)) ?? [];
    if (end < 0 || size === undefined) throw new Error(`unframed output: ${output.toString("utf8", at, at + 200)}`);
    at = end + 1 + (Number(size) || 0);
    parts.push({ label, data: size === "-" ? undefined : output.subarray(end + 1, at) });
  }
  return parts;
}
