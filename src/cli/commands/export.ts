import { existsSync, readdirSync, statSync } from "node:fs";
import { join, resolve } from "node:path";
import type { Command } from "commander";
import { execa } from "execa";
import { MODEL_TARGET } from "../../../schemas/training.ts";
import { type Session, withLauncher } from "../../api/session.ts";
import { EnvironmentError, isRecipeError, UsageError } from "../../base/errors.ts";
import { valueAt } from "../../config/paths.ts";
import { type PythonNeeds, requirePython } from "../../python/find.ts";
import { workerPythonPath, workerScript } from "../../python/worker-paths.ts";
import { pythonNeeds } from "../../runs/python-needs.ts";
import { findRuns } from "../../runs/store/find.ts";
import { onlyRun, openSession } from "../args/run-arguments.ts";
import { dialog, print } from "../views/terminal.ts";

export function define(command: Command): void {
  command
    .argument("<run>", "a run (its id, a unique prefix, its folder, or `latest`), or one checkpoint's folder")
    .requiredOption("--to <dir>", "the folder to make")
    .option("--json", "print the result as JSON")
    .action(async (name: string, { to, json }: { to: string; json?: boolean }) => {
      const existing = statSync(to, { throwIfNoEntry: false });
      if (existing && !(existing.isDirectory() && readdirSync(to).length === 0)) {
        throw new UsageError(`${to} already exists. Name a new or empty folder.`);
      }
      const session = await openSession();
      const { source, needs = { torch: true } } = await locate(session, name);
      const { program } = await requirePython(needs, dialog);
      const worker = await execa(program, [workerScript("train/export.py"), source, resolve(to)], {
        cwd: session.workspace.dir,
        env: { PYTHONPATH: workerPythonPath() },
        reject: false,
      });
      if (worker.failed) {
        throw new (worker.exitCode === 2 ? UsageError : EnvironmentError)(worker.stderr || String(worker.shortMessage));
      }
      const { notices, ...result } = JSON.parse(worker.stdout.split("\n").at(-1) as string);
      for (const notice of notices) dialog.notice(notice);
      print(json ? JSON.stringify(result, null, 2) : `Wrote the weights of step ${result.step} to ${result.to}`);
    });
}

/** Where the checkpoints are, and the Python that wrote them if that was on this machine. */
async function locate(session: Session, name: string): Promise<{ source: string; needs?: PythonNeeds }> {
  if (existsSync(join(name, "weights"))) return { source: resolve(name) };
  const run = onlyRun(findRuns(session.workspace, name));
  const plan = run.plan();
  if (valueAt(plan.config, ["model", "_target_"]) !== MODEL_TARGET) {
    throw new UsageError(`${run.id} did not train the built-in decoder, which is all that can be exported.`);
  }
  const { place } = run.record.launcher;
  const isPulled = existsSync(run.path("checkpoints"));
  const isHere = await withLauncher(session, { runs: [run] }, async ({ launcher }) => !launcher.pull).catch((error) => {
    // Checkpoints that have been pulled can be exported although their cluster is not set up here.
    if (!isPulled || !isRecipeError(error)) throw error;
  });
  if (isHere) return { source: run.dir, needs: pythonNeeds(plan, run.record.project) };
  if (isPulled) return { source: run.dir };
  throw new UsageError(`The checkpoints of ${run.id} are on ${place}. First: recipe pull ${run.id} --checkpoint last`);
}
