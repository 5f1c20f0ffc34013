import { createHash } from "node:crypto";
import { createReadStream, existsSync, readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { Readable } from "node:stream";
import { createGzip, gzipSync } from "node:zlib";
import type { FileEntry } from "../../src/base/host.ts";
import { packageDir } from "../../src/base/install-paths.ts";
import { formatBytes } from "../../src/base/units.ts";
import type { LoginNode } from "./login-node.ts";
import { inCluster, plainName } from "./paths.ts";

/** What a job needs of this package: the worker, the sample data, and the monitor. */
const PACKAGE_PARTS = ["package.json", "worker/recipe_worker", "data", "dist/job-monitor.mjs"];

export const codePath = (hash: string): string => `code/${plainName(hash)}.tar`;
export const packagePath = (): string => `package/${packageFiles().hash}`;

/**
 * Sends the snapshots (files by hash) and the package, unless the cluster has them. Each is checked by gzip
 * and then renamed, so one that exists is whole.
 */
export async function uploadCode(login: LoginNode, snapshots: ReadonlyMap<string, string>): Promise<void> {
  const paths = [packagePath(), ...[...snapshots.keys()].map(codePath)];
  const found = await login.ask("look for the code", [
    `for path in ${paths.join(" ")}; do [[ ! -e $recipe_dir/$path ]] || { touch -c "$recipe_dir/$path"; send_text "$path" ''; }; done`,
  ]);
  const present = new Set(found.map(({ label }) => label[0]));

  if (!present.has(packagePath())) {
    const archive = await packFiles(packageFiles().files);
    const unpack = `mkdir "$draft" && gzip -d | tar -xmf - -C "$draft"`;
    await receive(login, packagePath(), unpack, () => [archive]);
  }
  for (const [hash, file] of snapshots) {
    if (present.has(codePath(hash))) continue;
    const { size } = statSync(file);
    async function* withProgress(): AsyncGenerator<Buffer> {
      let sent = 0;
      for await (const chunk of createReadStream(file, { highWaterMark: 1 << 20 })) {
        login.dialog.progress(`Sending the code to ${login.name}: ${formatBytes(sent)} of ${formatBytes(size)}`);
        sent += chunk.length;
        yield chunk;
      }
    }
    await receive(login, codePath(hash), 'gzip -d >"$draft"', () =>
      Readable.from(withProgress()).compose(createGzip({ level: 1 })),
    );
    login.dialog.progress(undefined);
    login.dialog.notice(`Sent the code to ${login.name} (${formatBytes(size)}).`);
  }
}

/** Snapshots that no run on the cluster names. One touched in the last hour may be about to be submitted. */
export async function unusedSnapshots(login: LoginNode): Promise<FileEntry[]> {
  const parts = await login.ask("list the snapshots", [
    `send_text used "$(find "$recipe_dir/runs" -maxdepth 3 -name run.json -exec grep -h '"code_hash"' {} + | sort -u)"`,
    `send_text stored "$(find "$recipe_dir/code" -name '*.tar' -mmin +60 -printf '%s %f\\n')"`,
  ]);
  const [used, stored] = parts.map(({ data }) => `${data}`) as [string, string];
  return [...stored.matchAll(/^(\d+) (\w+)\.tar$/gm)]
    .filter(([, , hash = ""]) => !used.includes(hash))
    .map(([, size, hash = ""]) => ({ path: inCluster(login.cluster, codePath(hash)), size: Number(size) }));
}

async function receive(
  login: LoginNode,
  path: string,
  fillDraft: string,
  input: () => AsyncIterable<Buffer> | Iterable<Buffer>,
): Promise<void> {
  const lines = [
    `set -o pipefail; target=$recipe_dir/${path}; draft=\${target%/*}/.upload.$HOSTNAME.$$`,
    `trap 'rm -rf "$draft"' EXIT; trap exit HUP PIPE`,
    `mkdir -p "\${target%/*}" && ${fillDraft} || exit`,
    // Another submission may have sent the same in the meantime.
    `mv -T "$draft" "$target" || [[ -e $target ]]`,
  ];
  await login.ask("store the code", lines, { input });
}

/** A gzipped tar of these files, by path. */
export async function packFiles(files: Iterable<readonly [string, Buffer]>): Promise<Buffer> {
  const { Header } = await import("tar/header");
  const blocks: Buffer[] = [];
  for (const [path, data] of files) {
    const header = Buffer.alloc(512);
    new Header({ path, size: data.length, mode: 0o644, type: "File", mtime: new Date(0) }).encode(header);
    blocks.push(header, data, Buffer.alloc(-data.length & 511));
  }
  return gzipSync(Buffer.concat([...blocks, Buffer.alloc(1024)]), { level: 1 });
}

let packaged: { files: [string, Buffer][]; hash: string } | undefined;

function packageFiles(): NonNullable<typeof packaged> {
  if (packaged) return packaged;
  const root = packageDir();
  const walk = (path: string): string[] =>
    statSync(join(root, path)).isDirectory()
      ? readdirSync(join(root, path)).flatMap((name) => (/^(\.|__pycache__)/.test(name) ? [] : walk(`${path}/${name}`)))
      : [path];
  const paths = PACKAGE_PARTS.filter((part) => existsSync(join(root, part)))
    .flatMap(walk)
    .sort();
  const files = paths.map((path): [string, Buffer] => [path, readFileSync(join(root, path))]);
  const hash = createHash("sha256");
  for (const [path, data] of files) hash.update(`${path}\0${data.length}\0`).update(data);
  packaged = { files, hash: hash.digest("hex").slice(0, 16) };
  return packaged;
}
