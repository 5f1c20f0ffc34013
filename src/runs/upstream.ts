import { existsSync, realpathSync } from "node:fs";
import { basename, dirname, join, relative } from "node:path";
import { UsageError } from "../base/errors.ts";
import { ConfigError, type Problem } from "../config/problems.ts";
import { upstreamName, upstreamUses } from "../plan/upstream.ts";
import type { Launch } from "./launcher.ts";
import { RunFolder } from "./store/folder.ts";
import { lineageOf } from "./store/pipelines.ts";

/**
 * Records in a new run which runs it comes after, and where its worker finds those that it takes values from.
 * `named` holds the parents that `stage:NAME` stands for.
 */
export function recordParents(
  { run, plan }: Launch,
  parents: readonly RunFolder[],
  named: ReadonlyMap<string, RunFolder> = new Map(),
): void {
  if (parents.length > 0) run.record.after = parents.map(({ id, dir }) => ({ id, dir }));
  const upstream: Record<string, string> = {};
  const problems: Problem[] = [];
  for (const { stage, value, setting } of upstreamUses(plan)) {
    const parent = stage === undefined ? parents.length === 1 && parents[0] : named.get(stage);
    const { place } = run.record.launcher;
    if (parent && parent.record.launcher.place === place) {
      upstream[upstreamName({ stage })] = relative(homeOf(run), homeOf(parent));
    } else if (parent) {
      const message = `${parent.id} ran on ${parent.record.launcher.place}, so a run on ${place} cannot reach its files.`;
      problems.push({ ...setting, message });
    } else if (stage === undefined) {
      problems.push({ ...setting, message: `this needs --after with exactly one run, and it has ${parents.length}.` });
    } else {
      const message = `only a pipeline has stages. Launch the pipeline, or write \${after:${value}} and add --after RUN.`;
      problems.push({ ...setting, message });
    }
  }
  if (problems.length > 0) throw new ConfigError(plan.recipe, problems);
  if (Object.keys(upstream).length > 0) run.record.upstream = upstream;
}

/** The runs that a stage took values from, by their stages' names. */
export function stageParents(run: RunFolder): Map<string, RunFolder> {
  const named = Object.entries(lineageOf(run).upstream ?? {}).filter(([name]) => name.startsWith("stage:"));
  return new Map(
    named.map(([name, path]) => {
      const { dir = "" } = run.record.after?.find(({ id, dir }) => [id, basename(dir)].includes(basename(path))) ?? {};
      if (RunFolder.isAt(dir)) return [name.slice("stage:".length), new RunFolder(dir)];
      throw new UsageError(`${run.id} takes values from ${basename(path)}, which is gone. Launch its pipeline again.`);
    }),
  );
}

/** The run's folder at the place where it runs. */
export function homeOf({ dir, record }: RunFolder): string {
  return typeof record.launcher.dir === "string" ? record.launcher.dir : realPathToBe(dir);
}

function realPathToBe(path: string): string {
  return existsSync(path) ? realpathSync(path) : join(realPathToBe(dirname(path)), basename(path));
}
