import { existsSync, readdirSync, realpathSync } from "node:fs";
import { basename, join, resolve } from "node:path";
import type { PipelineRecord } from "../../../schemas/pipeline.ts";
import { digest } from "../../base/digest.ts";
import { codeOf, isRecipeError, messageOf, UsageError } from "../../base/errors.ts";
import { cacheDir } from "../../base/install-paths.ts";
import { unlessMissing } from "../../base/missing.ts";
import type { Workspace } from "../../project/settings.ts";
import { RunFolder } from "./folder.ts";
import { LaunchOrder } from "./launch-order.ts";
import { pipelineIds, readPipeline, runsOfPipeline } from "./pipelines.ts";

/** One run, all the points of a sweep, or the stages of a pipeline. */
export interface Found {
  runs: RunFolder[];
  /** The id of the sweep or the pipeline. */
  sweep?: string;
  pipeline?: PipelineRecord;
}

/** Holds a link to each of the project's runs that `--run-dir` put elsewhere, so that its id still finds it. */
export function externalRunLinksDir({ dir }: Workspace): string {
  return join(cacheDir(), "runs", digest(dir).slice(0, 16));
}

/** Finds a run, a sweep or a pipeline by its folder, its id, a unique prefix of that, or `latest`. */
export function findRuns(workspace: Workspace, name: string): Found {
  const inFolder = runsAt(resolve(name));
  if (inFolder) return inFolder;
  const all = locateRuns(workspace, () => undefined);
  const rank = name === "latest" ? rankByLaunch(workspace) : () => 0;
  const newest = all.toSorted((a, b) => rank(a.id) - rank(b.id)).findLast(({ dir }) => RunFolder.isAt(dir));
  if (!newest) throw new UsageError(`No run is called ${name}: ${workspace.runsDir} holds no runs.`);
  const pipelines = pipelineIds(workspace).filter((id) => name === "latest" || (name !== "" && id.startsWith(name)));
  const pipeline = pipelines.toSorted((a, b) => rank(a) - rank(b)).at(-1);
  if (name === "latest" && pipeline && rank(pipeline) > rank(newest.id)) return stagesOf(workspace, pipeline);
  if (name === "latest")
    return latest(
      all.filter(({ id }) => rank(id) === rank(newest.id)),
      newest,
    );

  const exact = originals(all.filter(({ id, dir }) => id === name || basename(dir) === name));
  const matches = exact.length > 0 ? exact : originals(all.filter(({ id }) => name !== "" && id.startsWith(name)));
  const owners = [...new Set(matches.map(({ id }) => sweepOrRunId(id))), ...(exact.length > 0 ? [] : pipelines)];
  if (pipeline && owners.length === 1 && matches.length === 0) return stagesOf(workspace, pipeline);
  if (owners.length === 0) throw new UsageError(`No run is called ${name}. \`recipe runs\` lists them.`);
  const runs = matches.map(({ dir }) => new RunFolder(dir));
  if (owners.length === 1 && owners[0]?.startsWith(name)) return group(runs);
  if (runs.length === 1 && owners.length === 1) return { runs };
  const candidates = owners.length > 1 ? owners : matches.map(({ id }) => id);
  throw new UsageError(
    `${name} could be any of ${candidates.length}: ${candidates.slice(-5).join(", ")}. Type more of it.`,
  );
}

/** The ids of the launches that a name could stand for, among those with runs, the pipelines and `others`. */
export function launchesNamed(workspace: Workspace, name: string, others: readonly string[]): string[] {
  const runs = locateRuns(workspace, () => undefined).map(({ id }) => sweepOrRunId(id));
  const all = [...new Set([...runs, ...pipelineIds(workspace), ...others])].sort();
  if (name !== "latest") return all.filter((id) => name !== "" && id.startsWith(name));
  const rank = rankByLaunch(workspace);
  return all.sort((a, b) => rank(a) - rank(b)).slice(-1);
}

/** The points of a sweep that have a folder, in their order. */
export function pointsOf(workspace: Workspace, sweep: string): RunFolder[] {
  const located = locateRuns(workspace, () => undefined).filter(({ id }) => id.startsWith(`${sweep}-`));
  const points = originals(located).sort((a, b) => a.id.length - b.id.length);
  return points.map(({ dir }) => new RunFolder(dir));
}

function stagesOf(workspace: Workspace, id: string): Found {
  const pipeline = readPipeline(workspace, id);
  const runs = runsOfPipeline(workspace, pipeline);
  if (runs.length === 0)
    throw new UsageError(`The runs of the pipeline ${id} have all been removed. Launch it again with \`recipe run\`.`);
  return { runs, sweep: id, pipeline };
}

/** Every run of the project, oldest first. `onDamage` hears of those whose record cannot be read. */
export function listRuns(workspace: Workspace, onDamage: (message: string) => void): RunFolder[] {
  const runs = locateRuns(workspace, onDamage).flatMap(({ dir }) => readable(dir, onDamage) ?? []);
  const rank = rankByLaunch(workspace);
  return runs.sort((a, b) => rank(a.id) - rank(b.id) || a.record.created - b.record.created || (a.id < b.id ? -1 : 1));
}

/** The real paths of the folders that hold each run of the project, by its id. A run that was copied has several. */
export function foldersByRun(workspace: Workspace): Map<string, Set<string>> {
  const folders = new Map<string, Set<string>>();
  for (const { id, dir } of [...locateHere(workspace, () => undefined), ...locateElsewhere(workspace, new Set())]) {
    const real = RunFolder.isAt(dir) && unlessMissing(() => realpathSync(dir));
    if (real) folders.set(id, (folders.get(id) ?? new Set<string>()).add(real));
  }
  return folders;
}

/** Notes that this run, or its sweep, is the project's latest, whatever the clock said when it got its id. */
export function noteLaunch(workspace: Workspace, id: string): void {
  const present = locateRuns(workspace, () => undefined).map(({ id }) => sweepOrRunId(id));
  launchOrder(workspace).add(sweepOrRunId(id), present);
}

function rankByLaunch(workspace: Workspace): (id: string) => number {
  const order = launchOrder(workspace);
  return (id) => order.rank(sweepOrRunId(id));
}

/** A project that has only used `--run-dir` has no folder for runs. */
function launchOrder(workspace: Workspace): LaunchOrder {
  return new LaunchOrder([workspace.runsDir, externalRunLinksDir(workspace)]);
}

/** The run in this folder, or the sweep whose points are its subfolders. */
export function runsAt(dir: string): Found | undefined {
  if (RunFolder.isAt(dir)) return { runs: [new RunFolder(dir)] };
  const runs = children(dir)
    .filter((child) => RunFolder.isAt(child))
    .map((child) => new RunFolder(child));
  const sweep = runs[0]?.record.sweep?.id;
  return sweep !== undefined && runs.every(({ record }) => record.sweep?.id === sweep) ? group(runs) : undefined;
}

interface Located {
  id: string;
  dir: string;
}

const ID = /^(\d{8}-\d{6}-[0-9a-f]+)(-\d+)?$/;
const sweepOrRunId = (id: string): string => ID.exec(id)?.[1] ?? id;

/** Where the project's runs may be, by id. It opens few files, so a folder that it gives may turn out to hold no run. */
export function locateRuns(workspace: Workspace, onDamage: (message: string) => void): Located[] {
  const here = locateHere(workspace, onDamage);
  const elsewhere = locateElsewhere(workspace, new Set(here.map(({ id }) => id)));
  return [...here, ...elsewhere].sort((a, b) => (a.id < b.id ? -1 : 1));
}

/** By their names where these are ids, so that finding one run among thousands opens no file. */
function locateHere(workspace: Workspace, onDamage: (message: string) => void): Located[] {
  const byRecord = (dir: string): Located[] => {
    const run = RunFolder.isAt(dir) && readable(dir, onDamage);
    return run ? [{ id: run.id, dir }] : [];
  };
  return children(workspace.runsDir).flatMap((folder) =>
    RunFolder.isAt(folder)
      ? byRecord(folder)
      : children(folder).flatMap((dir) => (ID.test(basename(dir)) ? [{ id: basename(dir), dir }] : byRecord(dir))),
  );
}

function locateElsewhere(workspace: Workspace, known: ReadonlySet<string>): Located[] {
  return children(externalRunLinksDir(workspace)).flatMap((link) => {
    const id = basename(link);
    const dir = known.has(id) ? undefined : unlessMissing(() => realpathSync(link));
    // The folder may since have been emptied, and used for another run.
    return dir && (readable(dir, () => undefined)?.id ?? id) === id ? [{ id, dir }] : [];
  });
}

function readable(dir: string, onDamage: (message: string) => void): RunFolder | undefined {
  try {
    const run = new RunFolder(dir);
    return run.record && run;
  } catch (error) {
    if (!isRecipeError(error) && codeOf(error) === undefined) throw error;
    if (existsSync(join(dir, "run.json"))) onDamage(messageOf(error));
    return undefined;
  }
}

/** Leaves out what only has the name of a run, and the copies of a run that is itself still there. */
function originals(located: readonly Located[]): Located[] {
  const runs = located.filter(({ dir }) => RunFolder.isAt(dir));
  const names = new Set(runs.map(({ dir }) => basename(dir)));
  return runs.filter(({ id, dir }) => basename(dir) === id || !names.has(id));
}

function latest(all: readonly Located[], last: Located): Found {
  const second = last.id.slice(0, "YYYYMMDD-HHMMSS".length);
  const runs = originals(all.filter(({ id }) => id.startsWith(second))).map(({ dir }) => new RunFolder(dir));
  const newest = runs.reduce((a, b) => (b.record.created > a.record.created ? b : a));
  const sweep = newest.record.sweep?.id;
  return sweep === undefined ? { runs: [newest] } : group(runs.filter(({ record }) => record.sweep?.id === sweep));
}

function group(runs: RunFolder[]): Found {
  const [first] = runs;
  if (first && runs.length > 1 && !first.record.sweep) {
    throw new UsageError(
      `${first.id} is in several folders: ${runs.map(({ dir }) => dir).join(", ")}. Name the one you mean.`,
    );
  }
  return { runs, sweep: first?.record.sweep?.id };
}

function children(dir: string): string[] {
  try {
    const names = unlessMissing(() => readdirSync(dir)) ?? [];
    return names.flatMap((name) => (name.startsWith(".") ? [] : join(dir, name))).sort();
  } catch (error) {
    // A disk of its own has lost+found, and a shared one has other people's folders.
    if (codeOf(error) === "EACCES") return [];
    throw error;
  }
}
