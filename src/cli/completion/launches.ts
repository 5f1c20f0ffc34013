// Candidates that come from what the project has launched.
import { openWorkspace } from "../../project/settings.ts";
import { metricNames } from "../../runs/compare/metrics.ts";
import { sweptKeys, sweptValues } from "../../runs/compare/swept.ts";
import { findRuns, listRuns } from "../../runs/store/find.ts";
import type { RunFolder } from "../../runs/store/folder.ts";
import { listPipelines } from "../../runs/store/pipelines.ts";
import { listSearches } from "../../search/folder.ts";
import type { Candidate } from "./candidates.ts";

const MOST_IDS = 40;

const ignoreDamage = (): void => {};

/** The newest ids that start with `prefix`: of sweeps and searches, and unless `onlySweeps` of runs and pipelines. */
export async function idCandidates(prefix: string, { onlySweeps = false } = {}): Promise<Candidate[]> {
  const workspace = await openWorkspace();
  const named = new Map<string, string>();
  for (const { record } of listRuns(workspace, ignoreDamage)) {
    const { id, sweep, recipe } = record;
    // A sweep's points would crowd out the other runs.
    if (sweep && !prefix.startsWith(`${sweep.id}-`)) named.set(sweep.id, `a sweep of ${recipe}`);
    else if (!onlySweeps) named.set(id, [recipe, ...(sweep?.varied ?? [])].join(" "));
  }
  for (const id of listSearches(workspace).keys()) named.set(id, "a search");
  for (const { id, recipe } of onlySweeps ? [] : listPipelines(workspace)) named.set(id, `the pipeline ${recipe}`);
  const ids = [...named.keys()].filter((id) => id.startsWith(prefix)).sort();
  return [{ word: "latest" }, ...ids.slice(-MOST_IDS).map((word) => ({ word, description: named.get(word) }))];
}

/** The keys that the named sweep varies, or without a name those that any of the project's does. */
export async function sweptKeysOf(name: string | undefined): Promise<string[]> {
  const workspace = await openWorkspace();
  const runs = name === undefined ? listRuns(workspace, ignoreDamage) : findRuns(workspace, name).runs;
  return sweptKeys(runs.map(sweptValues));
}

export async function reportedMetrics(): Promise<string[]> {
  const runs = listRuns(await openWorkspace(), ignoreDamage);
  return metricNames(runs.flatMap((run) => run.storedStatus() ?? []));
}

/** The recipe or the pipeline that something was launched from. `stage` is set for a single run of a pipeline. */
export async function sourceOfLaunch(name: string): Promise<{ name: string; stage?: string }> {
  const { runs, pipeline } = findRuns(await openWorkspace(), name);
  const { source } = (runs.at(-1) as RunFolder).record;
  return { name: source?.name ?? "", stage: pipeline ? undefined : source?.stage };
}
