import { existsSync } from "node:fs";
import { relative, resolve } from "node:path";
import { taskScript } from "../../schemas/task.ts";
import type { Dialog } from "../../src/base/dialog.ts";
import { EnvironmentError } from "../../src/base/errors.ts";
import { expandHome } from "../../src/base/home.ts";
import { packageDir } from "../../src/base/install-paths.ts";
import { matchesAnyFile } from "../../src/base/python-glob.ts";
import { dependsOnUpstream } from "../../src/config/reference/upstream.ts";
import { checkLateValues, fillLate } from "../../src/plan/late-values.ts";
import type { MachineGpus } from "../../src/python/gpus.ts";
import { snapshotHolds } from "../../src/runs/code/unpack.ts";
import { type Launch, type LaunchOptions, parentsOf } from "../../src/runs/launcher.ts";
import { SKIP_ADVICE } from "../../src/runs/skip-preflight.ts";
import { adviceOnMissing, dataFolderFor, dataPatterns, withoutPattern } from "../../src/training/requirements.ts";
import { checkGpuMemory, checkOneMachine, checkPinnedGpus, gpuShortage } from "../process/machine/gpu-needs.ts";

/** Throws for all that would keep these from running on this machine. */
export function checkMachine(
  launches: readonly Launch[],
  gpus: MachineGpus,
  options: LaunchOptions,
  dialog: Dialog,
): void {
  const { code, skipPreflight } = options;
  const problems = new Set<string>();
  for (const launch of launches) {
    const { plan, run } = launch;
    checkOneMachine(plan, "this machine");
    checkLateValues(plan, lateContext(launch));
    if (skipPreflight) continue;
    const shortage = gpuShortage(plan, gpus, "this machine");
    if (shortage) problems.add(shortage);
    const script = [taskScript(plan.task) ?? []].flat();
    for (const file of [...plan.launcher.requires.files, ...script]) {
      if (dependsOnUpstream(file)) continue;
      const path = resolve(run.record.project, expandHome(fillLate(file, lateContext(launch))));
      if (existsSync(path) || existsSync(`${dataFolderFor(plan, path) ?? path}/`)) continue;
      // The project may have lost what the recorded code still has.
      if (code?.archive && snapshotHolds(code.archive, relative(run.record.project, path))) continue;
      problems.add(`${path} does not exist, and ${plan.recipe} needs it.`);
      for (const advice of adviceOnMissing(plan, path)) problems.add(advice);
    }
    for (const pattern of unmatchedPatterns(launch, options)) {
      problems.add(`No file matches ${pattern}, which ${plan.recipe} reads its data from. Correct the pattern.`);
    }
  }
  if (problems.size > 0) throw new EnvironmentError([...problems, SKIP_ADVICE].join("\n"));
  if (skipPreflight) return;
  const plans = launches.map(({ plan }) => plan);
  checkPinnedGpus(plans, gpus, dialog);
  checkGpuMemory(plans, gpus, dialog);
}

function unmatchedPatterns(launch: Launch, options: LaunchOptions): string[] {
  // A run that this one waits for may still write the files.
  if (parentsOf([launch], options).length > 0) return [];
  const { project } = launch.run.record;
  const { archive, files } = options.code ?? {};
  return dataPatterns(launch.plan)
    .filter((written) => !dependsOnUpstream(written))
    .map((written) => expandHome(fillLate(written, lateContext(launch))))
    .filter((pattern) => {
      const folder = resolve(project, withoutPattern(pattern)[0] ?? ".");
      // A missing folder is reported by itself, and only the job can fill what is still a late value.
      if (!existsSync(folder) || pattern.includes("${") || matchesAnyFile(pattern, project)) return false;
      // Recorded code, which comes without a list of files, may still have what the project has lost.
      return !(archive && !files && (folder === project || snapshotHolds(archive, relative(project, folder))));
    });
}

function lateContext({ run }: Launch): Parameters<typeof fillLate>[1] {
  return {
    env: process.env,
    runDir: run.dir,
    projectDir: run.record.project,
    packageDir: packageDir(),
    clusterVars: {},
  };
}
