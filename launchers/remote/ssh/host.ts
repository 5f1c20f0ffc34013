import type { Host } from "../../../src/base/host.ts";
import { shellPath } from "../../../src/base/shell.ts";
import { remoteChecksums } from "./checksums.ts";
import type { Connection } from "./connection.ts";
import { SEND_PARTS, splitParts } from "./parts.ts";

export interface RemoteHost extends Host {
  connection: Connection;
}

/** The files of a Linux machine at the other end of a connection. */
export function remoteHost(connection: Connection): RemoteHost {
  return {
    connection,

    async list(dir) {
      const script = findFiles(`${shellPath(`${dir}/`)} -type f -printf '%s %P\\0'`);
      const listing = (await connection.output(`list ${dir}`, script)).toString();
      return [...listing.matchAll(/(\d+) ([^\0]*)\0/g)].map(([, size, path = ""]) => ({ path, size: Number(size) }));
    },

    async measure(paths) {
      if (paths.length === 0) return [];
      const listing = await connection.output(
        `list ${paths[0]}`,
        findFiles(`${paths.map(shellPath).join(" ")} -type f -printf '%D:%i %n %s\\n'`),
      );
      return [...`${listing}`.matchAll(/^(\S+) (\d+) (\d+)$/gm)].map(([, inode = "", links, size]) => ({
        inode,
        links: Number(links),
        size: Number(size),
      }));
    },

    async read(requests) {
      if (requests.length === 0) return [];
      const calls = requests.map(
        ({ path, offset = 0, length = Number.MAX_SAFE_INTEGER }, index) =>
          `send_file ${index} ${shellPath(path)} ${offset} ${Math.min(length, Number.MAX_SAFE_INTEGER)}`,
      );
      const parts = splitParts(await connection.output("read files", [SEND_PARTS, ...calls].join("\n")));
      const found = new Map(parts.map(({ label, data }) => [Number(label[0]), data]));
      return requests.map((_, index) => found.get(index));
    },

    async modifiedTimes(paths) {
      if (paths.length === 0) return [];
      const calls = paths.map((path) => `modified ${shellPath(path)}`);
      const script = [`modified() { if [[ -e $1 ]]; then date -r "$1" +%s.%N || exit; else echo; fi; }`, ...calls];
      const lines = `${await connection.output("look at files", script.join("\n"))}`.split("\n");
      return paths.map((_, index) => (lines[index] ? Number(lines[index]) : undefined));
    },

    checksums: (paths) => remoteChecksums(connection, paths),

    async remove(paths) {
      const input = () => [Buffer.from(paths.map((path) => `${path.replace(/^~\//, "./")}\0`).join(""))];
      if (paths.length > 0) await connection.output("remove files", "xargs -0 rm -rf --", { input });
    },
  };
}

/** A checkpoint may be pruned while it is being listed, so a path that is gone is no failure. Any other complaint is. */
export function findFiles(findArguments: string): string {
  return `exec 3>&1
    errors=$(LC_ALL=C find ${findArguments} 2>&1 >&3) && exit
    [[ $errors ]] && ! grep -vE ': (No such file or directory|Not a directory|Stale file handle)$' <<<"$errors" >&2`;
}
