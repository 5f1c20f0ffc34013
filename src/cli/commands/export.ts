import { existsSync, readdirSync, statSync } from "node:fs";
import { join, posix, resolve } from "node:path";
import { type Command, Option } from "commander";
import { type Dtype, dtypes, MODEL_TARGET } from "../../../schemas/training.ts";
import { type Session, withLauncher } from "../../api/session.ts";
import { isRecipeError, UsageError } from "../../base/errors.ts";
import { valueAt } from "../../config/paths.ts";
import type { PythonNeeds } from "../../python/find.ts";
import { askWorker } from "../../python/worker-script.ts";
import { pythonNeeds } from "../../runs/python-needs.ts";
import { findRuns } from "../../runs/store/find.ts";
import type { RunFolder } from "../../runs/store/folder.ts";
import { exportRecipe } from "../../training/stages.ts";
import { overridesOf, withOverrides } from "../args/recipe-arguments.ts";
import { onlyRun, openSession, withRunArgument } from "../args/run-arguments.ts";
import { launchBeside, type SideJobFlags, withSideJobOptions } from "../args/side-job.ts";
import { dialog, print } from "../views/terminal.ts";

interface Flags extends SideJobFlags {
  to: string;
  dtype: Dtype;
}

export function define(command: Command): void {
  withRunArgument(command, "one checkpoint's folder, or a run");
  withOverrides(command, "with --on, launcher keys for the job, as in launcher.partition=cpu")
    .requiredOption("--to <dir>", "the folder to write, which must be new or empty")
    .addOption(new Option("--dtype <type>", "the type of the stored weights").choices(dtypes).default("fp32"));
  withSideJobOptions(command, "export in a job on the run's cluster, where --to is relative to the run folder").action(
    async (name: string) => {
      const [flags, overrides] = [command.opts<Flags>(), overridesOf(command)];
      if (flags.on !== undefined) return exportOn(name, overrides, flags);
      if (overrides.length > 0)
        throw new UsageError(
          `The override ${overrides[0]} applies only to a job on a cluster. Add --on CLUSTER, or leave it out.`,
        );
      await exportHere(name, flags);
    },
  );
}

async function exportHere(name: string, { to, dtype, json }: Flags): Promise<void> {
  const existing = statSync(to, { throwIfNoEntry: false });
  if (existing && !(existing.isDirectory() && readdirSync(to).length === 0)) {
    throw new UsageError(`${to} already exists. Name a new or empty folder.`);
  }
  const session = await openSession();
  const { source, needs = { torch: true } } = await locate(session, name);
  const { notices, ...result } = await askWorker<{ notices: string[]; step: number; to: string }>(
    "train/export.py",
    { source, target: resolve(to), dtype },
    { cwd: session.workspace.dir, needs, dialog },
  );
  for (const notice of notices) dialog.notice(notice);
  print(json ? JSON.stringify(result, null, 2) : `Wrote the weights of step ${result.step} to ${result.to}`);
}

async function exportOn(name: string, overrides: string[], { to, dtype, ...flags }: Flags): Promise<void> {
  const session = await openSession();
  const run = decoderRun(session, name);
  const { place } = run.record.launcher;
  if (place !== flags.on) throw new UsageError(`The checkpoints of ${run.id} are on ${place}. Use --on ${place}.`);
  const { dir } = await withLauncher(session, { runs: [run] }, ({ launcher }) => launcher.home(run));
  const config = { checkpoint: dir, dtype, to: /^[/~]/.test(to) ? to : posix.join(dir, to) };
  const job = { name: "export", overrides };
  await launchBeside(session, run.plan(), (launcher) => exportRecipe({ ...config, launcher }), job, flags);
}

function decoderRun(session: Session, name: string): RunFolder {
  const run = onlyRun(findRuns(session.workspace, name));
  if (valueAt(run.plan().config, ["model", "_target_"]) === MODEL_TARGET) return run;
  throw new UsageError(
    `${run.id} did not use the built-in trainer, and only that trainer's checkpoints can be exported.`,
  );
}

/** Where the checkpoints are, and the Python that wrote them if that was on this machine. */
async function locate(session: Session, name: string): Promise<{ source: string; needs?: PythonNeeds }> {
  if (existsSync(join(name, "weights"))) return { source: resolve(name) };
  const run = decoderRun(session, name);
  const { place } = run.record.launcher;
  const isPulled = existsSync(run.path("checkpoints"));
  const isHere = await withLauncher(session, { runs: [run] }, async ({ launcher }) => !launcher.pull).catch((error) => {
    // Checkpoints that have been pulled can be exported although their cluster is not set up here.
    if (!isPulled || !isRecipeError(error)) throw error;
  });
  if (isHere) return { source: run.dir, needs: pythonNeeds(run.plan(), run.record.project) };
  if (isPulled) return { source: run.dir };
  throw new UsageError(
    `The checkpoints of ${run.id} are on ${place}. Export them there with --on ${place}, or first: recipe pull ${run.id} --checkpoint last`,
  );
}
