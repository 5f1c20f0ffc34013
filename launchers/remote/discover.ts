// Everything here that comes from the cluster is checked before it is used, since anyone who can write there may have made it.
import { copyFileSync, existsSync, readFileSync, renameSync, rmSync, statSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import * as z from "zod";
import { codeRecordSchema } from "../../schemas/code.ts";
import { type RunRecord, runRecordSchema } from "../../schemas/run.ts";
import { buildAtomically } from "../../src/base/atomic-folder.ts";
import { isRecipeError, UsageError } from "../../src/base/errors.ts";
import { makeFolder } from "../../src/base/make-folder.ts";
import { replaceFile } from "../../src/base/replace-file.ts";
import { scratchFolder } from "../../src/base/scratch.ts";
import { shellPath } from "../../src/base/shell.ts";
import type { Workspace } from "../../src/project/settings.ts";
import { trustCode } from "../../src/project/trust.ts";
import { type Archive, archiveDefect } from "../../src/runs/code/archive.ts";
import { placeSnapshot } from "../../src/runs/code/store.ts";
import { listRuns } from "../../src/runs/store/find.ts";
import { RunFolder } from "../../src/runs/store/folder.ts";
import { BACKUP_FILE, LAUNCH_RECORDS } from "../../src/runs/store/record-names.ts";
import { describeFault, recordText } from "../../src/runs/store/records.ts";
import { Download } from "./download.ts";
import { type JobReader, makeHandle } from "./handle.ts";
import type { LoginNode } from "./login-node.ts";
import { inCluster, runPath } from "./paths.ts";
import { listRemote, type RemoteFile, staysInside } from "./remote-files.ts";
import { codePath } from "./stored.ts";

const ID = /^\d{8}-\d{6}-[0-9a-f]+(-\d+)?$/;
const SUBMITTED = /^(runs\/\w[\w.-]*\/([^/]+))\/attempts\/(\d{1,6})\/submission (.*)$/;
const ATTEMPT_FILE = /^attempts\/(0|[1-9]\d{0,5})\/(.+)$/;
/** The files that polling copies. Those of the latest attempt are left to polling, which knows when they are final. */
const MIRRORED = /^(exit\.json|stop\.json|events\/rank-\d+\.jsonl)$/;

/** Makes local folders for the cluster's runs that have none, and catches up with resumes from elsewhere. Returns the new runs' number. */
export async function discoverRuns(
  login: LoginNode,
  workspace: Workspace,
  jobOf: JobReader,
  sweep?: string,
): Promise<number> {
  const known = new Map(listRuns(workspace, () => undefined).map((run) => [run.id, run]));
  const wanted = (await submittedRuns(login)).filter(({ path, id, attempt }) => {
    if (sweep !== undefined && !id.startsWith(`${sweep}-`)) return false;
    const run = known.get(id);
    return run
      ? isBehind(login, run, attempt, jobOf)
      : !existsSync(join(workspace.runsDir, path.slice("runs/".length)));
  });
  if (wanted.length === 0) return 0;
  const scratch = scratchFolder();
  try {
    const copies = await copyRecords(login, wanted, scratch.dir);
    let found = 0;
    for (const { path, id } of wanted) {
      try {
        const copy = new RunFolder(join(scratch.dir, path));
        const [record, files, run] = [
          localRecord(login, workspace, copy, path, jobOf),
          copies.get(path) ?? [],
          known.get(id),
        ];
        if (run) catchUp(run, record, copy, files, jobOf);
        else if (adopt(workspace, record, copy, files)) found++;
      } catch (error) {
        if (!isRecipeError(error)) throw error;
        const reason = error.message.replaceAll(`${scratch.dir}/`, "");
        login.dialog.notice(`warning: ${inCluster(login.cluster, path)} on ${login.name} was skipped: ${reason}`);
      }
    }
    return found;
  } finally {
    scratch.discard();
  }
}

/** Brings the snapshots that discovered runs lack. One that is gone or damaged there is reported when it is used. */
export async function fetchCode(login: LoginNode, archives: readonly Archive[]): Promise<void> {
  const download = new Download(login.connection, scratchFolder().dir);
  for (const { file: target, code_hash } of archives.filter(archiveDefect)) {
    const path = codePath(code_hash);
    login.dialog.progress(`Fetching the recorded code from ${login.name}`);
    if (!download.draft(path)) await download.fetchAlone({ source: inCluster(login.cluster, path), path });
    login.dialog.progress(undefined);
    const file = download.draft(path)?.file;
    if (file && !archiveDefect({ file, code_hash })) placeSnapshot(file, target);
  }
}

interface Submitted {
  /** Relative to the cluster's `dir`. It needs no quotes. */
  path: string;
  id: string;
  /** The latest attempt that a launch or a resume began. */
  attempt: number;
}

async function submittedRuns({ connection, cluster }: LoginNode): Promise<Submitted[]> {
  const dir = shellPath(cluster.dir);
  const script = `[[ -e ${dir} ]] || exit 0
    cd ${dir} && set +f && shopt -s nullglob || exit
    for file in runs/*/*/attempts/*/submission; do name=; read -r name <"$file"; printf '%s %s\\0' "$file" "$name"; done`;
  const markers = `${await connection.output("list the runs", script)}`.split("\0").map((marker) => {
    const [, path = "", id = "", attempt, submission] = SUBMITTED.exec(marker) ?? [];
    return { path, id, attempt: Number(attempt), submission };
  });
  const runs = new Map<string, (typeof markers)[number]>();
  for (const marker of markers.filter(({ id }) => ID.test(id)).sort((a, b) => a.attempt - b.attempt)) {
    // A requeue or a restart names the same submission as the attempt before it.
    if (runs.get(marker.id)?.submission !== marker.submission) runs.set(marker.id, marker);
  }
  return [...runs.values()];
}

/** Whether another machine has resumed this run, and this machine has not begun that attempt or a later one itself. */
function isBehind({ name, cluster }: LoginNode, run: RunFolder, attempt: number, jobOf: JobReader): boolean {
  const { place, dir } = run.record.launcher;
  if (place !== name || dir !== inCluster(cluster, runPath(run.record))) return false;
  if (attempt <= (jobOf(run)?.attempt ?? Number.POSITIVE_INFINITY)) return false;
  for (let later = run.latestAttempt(); later >= attempt; later--) if (run.owner(later)) return false;
  return true;
}

/** Copies the runs' records to their paths in `into`. Returns each run's files, relative to its folder. */
async function copyRecords(login: LoginNode, runs: readonly Submitted[], into: string): Promise<Map<string, string[]>> {
  const roots = runs.map(({ path }) => ({ source: inCluster(login.cluster, path), path }));
  const within = ({ path }: RemoteFile): string => path.split("/").slice(3).join("/");
  const runOf = ({ path }: RemoteFile): string => path.split("/", 3).join("/");
  const list = async (): Promise<RemoteFile[]> => {
    const { files } = await listRemote(login.connection, roots, ["work", "checkpoints", "logs"]);
    const attemptOf = (file: RemoteFile): number => Number(ATTEMPT_FILE.exec(within(file))?.[1] ?? 0);
    const latest = new Map<string, number>();
    for (const file of files) latest.set(runOf(file), Math.max(attemptOf(file), latest.get(runOf(file)) ?? 0));
    return files.filter((file) => {
      const name = ATTEMPT_FILE.exec(within(file))?.[2];
      if (name === undefined) return LAUNCH_RECORDS.run.some((record) => record === within(file));
      if (MIRRORED.test(name)) return attemptOf(file) < (latest.get(runOf(file)) ?? 0);
      return LAUNCH_RECORDS.attempt.some((record) => record === name);
    });
  };
  const [files, download] = [await list(), new Download(login.connection, into)];
  await download.fetch(files, list);
  const copies = new Map<string, string[]>(runs.map(({ path }) => [path, []]));
  for (const file of files) {
    const draft = download.draft(file.path);
    if (!draft) continue;
    makeFolder(dirname(join(into, file.path)));
    renameSync(draft.file, join(into, file.path));
    copies.get(runOf(file))?.push(within(file));
  }
  return copies;
}

const idSchema = z.string().regex(ID, "is not a run's id");
const innerPath = z.string().refine(staysInside, "must be a path inside the project");
const safeCodeShape = {
  code_hash: z.string().regex(/^[0-9a-f]{64}$/, "is not a SHA-256"),
  commit: z
    .string()
    .regex(/^[0-9a-f]+$/, "is not a commit's hash")
    .nullable(),
  source: z.object({ name: z.string(), file: innerPath }).nullable(),
  shared: z.array(innerPath).optional(),
};
const safeRecordSchema = runRecordSchema.extend({
  ...safeCodeShape,
  id: idSchema,
  sweep: z.object({ id: idSchema, index: z.int(), varied: z.array(z.string()) }).nullable(),
  later_code: codeRecordSchema.extend(safeCodeShape).optional(),
  after: z.array(z.object({ id: idSchema, dir: z.string() })).optional(),
});

/** The cluster's record, with this machine's settings and folders in place of those that the launching machine wrote. */
function localRecord(
  { name, cluster }: LoginNode,
  workspace: Workspace,
  copy: RunFolder,
  path: string,
  jobOf: JobReader,
): RunRecord {
  const { data: record, error } = safeRecordSchema.safeParse(copy.record);
  if (!record) throw new UsageError(`its run.json is not valid: ${describeFault(error)}`);
  if (runPath(record) !== path) throw new UsageError("its run.json is that of another run");
  const job = jobOf(copy);
  if (!job) throw new UsageError("its run.json names no job");
  for (let attempt = 0; attempt <= copy.latestAttempt(); attempt++) {
    if (!existsSync(copy.attemptPath(attempt))) throw new UsageError(`it lacks attempt ${attempt}`);
    copy.plan(attempt);
  }
  return {
    ...record,
    launcher: makeHandle(name, cluster, record, job),
    project: workspace.dir,
    after: record.after?.map(({ id }) => ({ id, dir: join(workspace.runsDir, id) })),
    discovered: true,
  };
}

/** False if another process has just done the same. */
function adopt({ runsDir }: Workspace, record: RunRecord, copy: RunFolder, files: readonly string[]): boolean {
  if (!existsSync(runsDir)) buildAtomically(runsDir, (dir) => writeFileSync(join(dir, ".gitignore"), "*\n"));
  // These settings are the user's own.
  trustCode(JSON.stringify(record.launcher.cluster));
  return buildAtomically(join(runsDir, runPath(record).slice("runs/".length)), (dir) => {
    for (const file of files) {
      makeFolder(dirname(join(dir, file)));
      copyFileSync(copy.path(file), join(dir, file));
    }
    for (const name of ["run.json", BACKUP_FILE]) writeFileSync(join(dir, name), recordText(record));
  });
}

/** Adds the attempts that another machine began. Of what was here before them, events only grow and nothing else changes. */
function catchUp(
  run: RunFolder,
  { launcher, later_code }: RunRecord,
  copy: RunFolder,
  files: readonly string[],
  jobOf: JobReader,
): void {
  const [own, theirs] = [jobOf(run)?.attempt ?? 0, jobOf(copy)?.attempt ?? 0];
  if (theirs <= own) return;
  // The run is marked first, so that the files copied below are never trusted as this user's own.
  run.update({ discovered: true });
  for (const file of files) {
    const [, attempt, name = ""] = ATTEMPT_FILE.exec(file) ?? [];
    const here = statSync(run.path(file), { throwIfNoEntry: false });
    const isNewer = name.startsWith("events/")
      ? statSync(copy.path(file)).size > (here?.size ?? 0)
      : file === "callbacks.mjs" || (Number(attempt) > own && !run.owner(Number(attempt)));
    if (here && !isNewer) continue;
    makeFolder(dirname(run.path(file)));
    replaceFile(run.path(file), readFileSync(copy.path(file)));
  }
  // A command that still followed the earlier job may have judged the new attempt by that job's end.
  for (const stale of [run.attemptPath(copy.latestAttempt(), "exit.json"), run.path("status.json")]) {
    rmSync(stale, { force: true });
  }
  run.update({ launcher: { ...run.record.launcher, job: launcher.job }, later_code, cleaned: undefined });
}
