import { isUtf8 } from "node:buffer";
import { shellPath, shellQuote } from "../../src/base/shell.ts";
import type { Connection } from "./ssh/connection.ts";
import { findFiles } from "./ssh/host.ts";

/** A format for `find -printf`, whose value changes whenever a file is written or replaced. */
export const VERSION_FORMAT = "%s_%T@_%i";

/** One state of a file's content. */
export interface Version {
  /** The text that `VERSION_FORMAT` gave. It is safe in a file's name. */
  id: string;
  size: number;
  /** Seconds since 1970. */
  modified: number;
}

export interface RemoteFile {
  /** Where it is on the cluster. */
  source: string;
  /** Where it belongs in the local folder. It never leads out of that folder. */
  path: string;
  mode: number;
  version: Version;
}

export interface Listing {
  files: RemoteFile[];
  /** Each folder's permissions, by its local path. */
  folders: Map<string, number>;
  /** The files whose names are not UTF-8. They are not among `files`, and their paths serve only to name them. */
  misnamed: string[];
}

/** Undefined unless the text is one that `VERSION_FORMAT` gives. */
export function parseVersion(id: string): Version | undefined {
  const [, size, modified] = /^(\d+)_(-?[\d.]+)_\d+$/.exec(id) ?? [];
  return size === undefined ? undefined : { id, size: Number(size), modified: Number(modified) };
}

/** Whether a path from a cluster stays inside the folder that it is joined to. */
export function staysInside(path: string): boolean {
  return path.split("/").every((part) => !["", ".", ".."].includes(part));
}

export interface Root {
  /** A file or a folder on the cluster. It may be a symbolic link, but links below it are not followed. */
  source: string;
  /** Its place in the local folder, or "" for that folder itself. */
  path: string;
}

/** The files at and below these roots, in one command, less whatever has a `skipped` name. A root that does not exist has none. */
export async function listRemote(
  connection: Connection,
  roots: readonly Root[],
  skipped: readonly string[] = [],
): Promise<Listing> {
  const listing: Listing = { files: [], folders: new Map(), misnamed: [] };
  if (roots.length === 0) return listing;
  const skip = skipped.map((name) => `-name ${shellQuote(name)} -prune -o `).join("");
  const entries = `\\( -type f -o -type d \\) -printf "$1 %y %m ${VERSION_FORMAT} %P\\\\0"`;
  const script = [
    `list() (${findFiles(`-H "$2" ${skip}${entries}`)})`,
    ...roots.map(({ source }, index) => `list ${index} ${shellPath(source)} || exit`),
  ];
  const output = await connection.output(`list ${roots[0]?.source}`, script.join("\n"));
  for (const raw of output.toString("latin1").split("\0")) {
    const bytes = Buffer.from(raw, "latin1");
    const entry = bytes.toString();
    const [, index, type, octal = "", id = "", below = ""] = /^(\d+) ([fd]) ([0-7]+) (\S+) (.*)$/s.exec(entry) ?? [];
    const [root, version] = [roots[Number(index)], parseVersion(id)];
    if (!root || !version) continue;
    const [source, path] = [joined(root.source, below), joined(root.path, below)];
    if (!staysInside(path)) continue;
    const mode = Number.parseInt(octal, 8) & 0o777;
    if (type === "d") listing.folders.set(path, mode);
    else if (isUtf8(bytes)) listing.files.push({ source, path, mode, version });
    else listing.misnamed.push(path);
  }
  return listing;
}

/** Unlike `path.join`, it leaves `..` for `staysInside` to see. */
const joined = (...parts: string[]): string => parts.filter(Boolean).join("/");
