import { createReadStream, statSync } from "node:fs";
import { Readable } from "node:stream";
import { createGzip } from "node:zlib";
import type { FileEntry } from "../../src/base/host.ts";
import { formatBytes } from "../../src/base/units.ts";
import { counted } from "../../src/base/wording.ts";
import { archiveMode, checkArchive } from "../../src/runs/code/archive.ts";
import type { Launch } from "../../src/runs/launcher.ts";
import { BACKUP_FILE } from "../../src/runs/store/record-names.ts";
import type { LoginNode } from "./login-node.ts";
import { packFiles } from "./pack.ts";
import { packageFiles } from "./package.ts";
import { inCluster, runPath } from "./paths.ts";
import { mirroredRecords, packRecord } from "./run-files.ts";
import { codePath, packagePath, storedStates, withoutReaders } from "./stored.ts";

/**
 * Sends the snapshots (files by hash) and the package, unless the cluster has them intact. Runs among `launches` that
 * are being resumed also get back the events that the cluster has lost.
 */
export async function uploadCode(
  login: LoginNode,
  snapshots: ReadonlyMap<string, string>,
  launches: readonly Launch[] = [],
): Promise<void> {
  const records = launches.flatMap((launch) =>
    mirroredRecords(launch).map((path) => ({ run: launch.run, path, remote: `${runPath(launch.run.record)}/${path}` })),
  );
  const states = await storedStates(
    login,
    snapshots,
    records.map(({ remote }) => remote),
  );
  const lacking = new Map([...states].filter(([, state]) => state !== "intact"));
  for (const [path, defect] of lacking) {
    if (defect === "damaged") login.dialog.notice(`${path} is damaged on ${login.name}, so it is sent again.`);
  }

  if (lacking.has(packagePath())) {
    const archive = await packFiles(packageFiles().files);
    await receive(login, packagePath(), `mkdir "$draft" && gzip -d | tar -xmf - -C "$draft"`, () => [archive]);
  }
  for (const [hash, file] of snapshots) if (lacking.has(codePath(hash))) await sendSnapshot(login, hash, file);
  const lost = records.filter(({ remote }) => lacking.has(remote));
  if (lost.length > 0) {
    const archive = await packFiles(lost.map(({ run, path }) => packRecord(run, path)));
    const unpack = `mkdir "$draft" && gzip -d | tar -xmf - -C "$draft" --strip-components=1`;
    await receive(login, "runs", unpack, () => [archive]);
    login.dialog.notice(`Sent ${counted(lost.length, "record")} of earlier attempts that ${login.name} did not have.`);
  }
}

async function sendSnapshot(login: LoginNode, hash: string, file: string): Promise<void> {
  checkArchive({ file, code_hash: hash });
  const { size } = statSync(file);
  async function* withProgress(): AsyncGenerator<Buffer> {
    let sent = 0;
    for await (const chunk of createReadStream(file, { highWaterMark: 1 << 20 })) {
      login.dialog.progress(`Sending the code to ${login.name}: ${formatBytes(sent)} of ${formatBytes(size)}`);
      sent += chunk.length;
      yield chunk;
    }
  }
  const restriction = withoutReaders(archiveMode(file));
  await receive(login, codePath(hash), `${restriction && `umask ${restriction} && `}gzip -d >"$draft"`, () =>
    Readable.from(withProgress()).compose(createGzip({ level: 1 })),
  );
  login.dialog.progress(undefined);
  login.dialog.notice(`Sent the code to ${login.name} (${formatBytes(size)}).`);
}

/**
 * Stores a stream at `path` in the cluster's `dir`, whole or not at all. `fillDraft` is a line of bash that makes the
 * file or folder `$draft` from stdin. What is at `path` already is replaced file by file, since a job may be using it.
 */
export async function receive(
  login: LoginNode,
  path: string,
  fillDraft: string,
  input: () => AsyncIterable<Buffer> | Iterable<Buffer>,
): Promise<void> {
  const lines = [
    `set -o pipefail; target=$recipe_dir/${path}; draft=\${target%/*}/.upload.$HOSTNAME.$$`,
    `trap 'rm -rf "$draft"' EXIT; trap exit HUP PIPE`,
    `mkdir -p "\${target%/*}" && ${fillDraft} || exit`,
    `[[ -d $draft ]] || { mv -fT "$draft" "$target"; exit; }`,
    `mv -T "$draft" "$target" 2>/dev/null || find "$draft" -type f -printf '%P\\0' | while IFS= read -rd '' file; do`,
    `  to=$target/$file; [[ -d \${to%/*} ]] || mkdir -p "\${to%/*}"`,
    `  mv -fT "$draft/$file" "$to" || exit`,
    "done",
  ];
  await login.ask(`store ${path}`, lines, { input });
}

/**
 * Snapshots that no run on the cluster names. One touched in the last hour may be about to be submitted.
 * It throws if any run cannot be read, since that run's snapshot would seem unused.
 */
export async function unusedSnapshots(login: LoginNode): Promise<FileEntry[]> {
  const records = `find -L "$recipe_dir/runs" -maxdepth 3 \\( -name run.json -o -name ${BACKUP_FILE} \\) -exec cat {} +`;
  const parts = await login.ask("find out which snapshots are in use", [
    "set -o pipefail; used='' stored=''",
    `[[ ! -e $recipe_dir/runs ]] || used=$(${records} | sed -n '/"code_hash"/p' | sort -u) || exit`,
    `[[ ! -e $recipe_dir/code ]] || stored=$(find "$recipe_dir/code/" -name '*.tar' -mmin +60 -printf '%s %f\\n') || exit`,
    `send_text used "$used"; send_text stored "$stored"`,
  ]);
  const [used, stored] = parts.map(({ data }) => `${data}`) as [string, string];
  return [...stored.matchAll(/^(\d+) (\w+)\.tar$/gm)]
    .filter(([, , hash = ""]) => !used.includes(hash))
    .map(([, size, hash = ""]) => ({ path: inCluster(login.cluster, codePath(hash)), size: Number(size) }));
}
