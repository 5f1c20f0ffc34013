import { mkdirSync, renameSync, rmSync, statSync } from "node:fs";
import { dirname, join } from "node:path";
import picomatch from "picomatch";
import { extract } from "tar";
import type { Dialog } from "../../src/base/dialog.ts";
import { UsageError } from "../../src/base/errors.ts";
import type { FileEntry, Host } from "../../src/base/host.ts";
import { makeFolder } from "../../src/base/make-folder.ts";
import { shellPath } from "../../src/base/shell.ts";
import { formatBytes } from "../../src/base/units.ts";
import type { PullRequest } from "../../src/runs/launcher.ts";
import type { RunFolder } from "../../src/runs/store/folder.ts";
import { type Checkpoint, listCheckpoints } from "../../src/training/checkpoints.ts";
import type { Connection } from "./ssh/connection.ts";
import type { RemoteHost } from "./ssh/host.ts";

/** The run's records, which polling mirrors and a pull must not overwrite. */
const RECORDS =
  /^(run\.json|plan\.json|config\.yaml|status\.json|callbacks\.mjs)$|^attempts\/(\.|\d+\/(events\/|(plan|exit|stop|owner)\.json$))/;
const BY_DEFAULT = /^(?!checkpoints\/|work\/|attempts\/\d+\/damaged\/)/;

/** Copies files of a run into its local folder. Returns all that were asked for. */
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

  const files = all.filter(({ path }) => !RECORDS.test(path) && matchers.some((wanted) => wanted(path)));
  // The trainer's checkpoints never change, and are too large to copy twice. A program's own may be overwritten.
  const isHere = ({ path, size }: FileEntry) =>
    complete.some(({ name }) => path.startsWith(`checkpoints/${name}/`)) &&
    statSync(run.path(path), { throwIfNoEntry: false })?.size === size;
  const missing = files.filter((file) => !isHere(file));
  if (missing.length > 0) await download(connection, dir, run, missing, dialog);
  return files;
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

/** Files move into place only when all have come, so a cut leaves no half of a checkpoint. */
async function download(
  connection: Connection,
  dir: string,
  run: RunFolder,
  files: readonly FileEntry[],
  dialog: Dialog,
): Promise<void> {
  const draft = run.path(`.pull-${process.pid}`);
  const total = formatBytes(files.reduce((sum, { size }) => sum + size, 0));
  async function unpack(chunks: AsyncIterable<Buffer>): Promise<void> {
    rmSync(draft, { recursive: true, force: true });
    mkdirSync(draft);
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
    const script = `cd ${shellPath(dir)} && { tar -cf - --hard-dereference --null -T - || (($? == 1)); }`;
    await connection.output("read the run's files", script, {
      input: () => [Buffer.from(files.map(({ path }) => `./${path}\0`).join(""))],
      output: unpack,
    });
    for (const { path } of files) {
      makeFolder(dirname(run.path(path)));
      renameSync(join(draft, path), run.path(path));
    }
  } finally {
    dialog.progress(undefined);
    rmSync(draft, { recursive: true, force: true });
  }
}
