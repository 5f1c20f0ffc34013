import { mkdirSync, renameSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import picomatch from "picomatch";
import { extract } from "tar";
import type { Dialog } from "../../src/base/dialog.ts";
import { UsageError } from "../../src/base/errors.ts";
import type { FileEntry, Host } from "../../src/base/host.ts";
import { makeFolder } from "../../src/base/make-folder.ts";
import { shellPath } from "../../src/base/shell.ts";
import { formatBytes } from "../../src/base/units.ts";
import { some } from "../../src/base/wording.ts";
import { foldersAbove } from "../../src/runs/code/archive.ts";
import type { PullRequest } from "../../src/runs/launcher.ts";
import type { RunFolder } from "../../src/runs/store/folder.ts";
import { isRunRecord } from "../../src/runs/store/record-names.ts";
import { type Checkpoint, listCheckpoints } from "../../src/training/checkpoints.ts";
import { PulledFiles } from "./pulled-files.ts";
import type { Connection } from "./ssh/connection.ts";
import type { RemoteHost } from "./ssh/host.ts";

const BY_DEFAULT = /^(?!checkpoints\/|work\/|attempts\/\d+\/damaged\/)/;

/** Copies files of a run into its local folder. Returns all that were asked for, except those that have been changed here. */
export async function pull(
  { host, dir }: { host: Host | RemoteHost; dir: string },
  run: RunFolder,
  request: PullRequest,
  dialog: Dialog,
): Promise<FileEntry[]> {
  if (!("connection" in host)) throw new UsageError(`${run.id} ran on this machine. Its files are in ${dir}.`);
  const { connection } = host;
  const complete = (await listCheckpoints(host, dir)).filter(({ defect }) => !defect);
  const checkpoint = request.checkpoint && choose(complete, run, request.checkpoint);
  const all = await host.list(dir);
  const matchers = request.globs.map((glob) => {
    const pattern = glob.replace(/^\.\/|\/+$/g, "");
    const matches = picomatch([pattern, `${pattern}/**`], { dot: true });
    // What a program writes beside its code is found by the path that the program used.
    const wanted = (path: string) => matches(path) || matches(path.replace(/^work\/\w+\//, ""));
    if (all.some(({ path }) => wanted(path))) return wanted;
    throw new UsageError(`Nothing in ${connection.name}:${dir} matches ${glob}.`);
  });
  if (checkpoint) matchers.push((path) => path.startsWith(`checkpoints/${checkpoint.name}/`));
  if (matchers.length === 0) matchers.push((path) => BY_DEFAULT.test(path));

  const files = all.filter(({ path }) => !isRunRecord(path) && matchers.some((wanted) => wanted(path)));
  // The trainer's checkpoints never change, and are too large to copy twice. A program's own may be overwritten.
  const isHere = ({ path, size }: FileEntry) =>
    complete.some(({ name }) => path.startsWith(`checkpoints/${name}/`)) &&
    statSync(run.path(path), { throwIfNoEntry: false })?.size === size;
  const missing = files.filter((file) => !isHere(file));
  const kept = missing.length > 0 ? await download(connection, dir, run, missing, dialog) : [];
  if (kept.length > 0) {
    dialog.notice(
      `warning: These files in ${run.dir} have been changed on this machine, so they were kept: ${some(kept, 10)}. To get the cluster's versions, move them away and pull again.`,
    );
  }
  return files.filter(({ path }) => !kept.includes(path));
}

function choose(complete: readonly Checkpoint[], run: RunFolder, which: "best" | "last"): Checkpoint {
  const scored = complete.filter(({ valLoss }) => Number.isFinite(valLoss));
  // A `-last` saved between validations carries an earlier step's loss.
  const ranked = scored.toSorted((a, b) => a.valLoss - b.valLoss || Number(a.last) - Number(b.last));
  const chosen = which === "last" ? complete.at(-1) : ranked[0];
  if (chosen) return chosen;
  const lack = complete.length > 0 ? "no checkpoint with a validation loss" : "no complete checkpoint in NeMo's layout";
  throw new UsageError(`${run.id} has ${lack}. Name the files instead: recipe pull ${run.id} 'checkpoints/**'`);
}

/** Files move into place only when all have come, so a cut leaves no half of a checkpoint. Returns the paths that were left alone. */
async function download(
  connection: Connection,
  dir: string,
  run: RunFolder,
  files: readonly FileEntry[],
  dialog: Dialog,
): Promise<string[]> {
  // The folders come too, for their permissions.
  const folders = [...new Set(files.flatMap(({ path }) => foldersAbove(path)))];
  const draft = run.path(`.pull-${process.pid}`);
  const total = formatBytes(files.reduce((sum, { size }) => sum + size, 0));
  async function unpack(chunks: AsyncIterable<Buffer>): Promise<void> {
    rmSync(draft, { recursive: true, force: true });
    mkdirSync(draft, { mode: 0o700 });
    const unpacker = extract({ cwd: draft, sync: true, strict: true, preserveOwner: false });
    let failure: Error | undefined;
    unpacker.on("error", (error) => (failure ??= error));
    let received = 0;
    for await (const chunk of chunks) {
      unpacker.write(chunk);
      if (failure) throw failure;
      received += chunk.length;
      dialog.progress(`Pulling ${run.id}: ${formatBytes(received)} of ${total}`);
    }
  }
  try {
    // tar exits 1 for a log that grew while it was read.
    const script = `cd ${shellPath(dir)} && { tar -cf - --hard-dereference --no-recursion --null -T - || (($? == 1)); }`;
    await connection.output("read the run's files", script, {
      input: () => [Buffer.from([...folders, ...files.map(({ path }) => path)].map((path) => `./${path}\0`).join(""))],
      output: unpack,
    });
    for (const folder of folders) makeFolder(run.path(folder), statSync(join(draft, folder)).mode);
    const pulled = new PulledFiles(run);
    const kept: string[] = [];
    for (const { path } of files) {
      if (pulled.wouldLoseWork(path, join(draft, path))) kept.push(path);
      else {
        renameSync(join(draft, path), run.path(path));
        pulled.note(path);
      }
    }
    pulled.save();
    return kept;
  } finally {
    dialog.progress(undefined);
    rmSync(draft, { recursive: true, force: true });
  }
}
