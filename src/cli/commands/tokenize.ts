import type { Command } from "commander";
import type { TrainingConfig } from "../../../schemas/training.ts";
import { UsageError } from "../../base/errors.ts";
import { packageDir } from "../../base/install-paths.ts";
import { localHost } from "../../base/local-host.ts";
import { mapLeaves } from "../../config/values.ts";
import { fillLate } from "../../plan/late-values.ts";
import { askWorker } from "../../python/worker-script.ts";
import { pythonNeeds } from "../../runs/python-needs.ts";
import { RunFolder } from "../../runs/store/folder.ts";
import { listCheckpoints } from "../../training/checkpoints.ts";
import { cacheRecipe } from "../../training/stages.ts";
import { trainingOf } from "../../training/training-plan.ts";
import { compileArguments, withRecipeArguments } from "../args/recipe-arguments.ts";
import { openSession, wholeNumber } from "../args/run-arguments.ts";
import { launchBeside, type SideJobFlags, withSideJobOptions } from "../args/side-job.ts";
import { type Sample, samplesView } from "../views/samples-view.ts";
import { dialog, print } from "../views/terminal.ts";

export function define(command: Command): void {
  withRecipeArguments(command).option(
    "--show <step>",
    "print the samples of this step as text, and mark the parts that are not trained on",
    wholeNumber(1),
  );
  withSideJobOptions(command, "tokenize on this cluster of recipe.yaml, in a job with no GPU").action(
    async (name: string) => {
      const flags = command.opts<SideJobFlags & { show?: number }>();
      const { show, on, json } = flags;
      const { plans, pipeline } = await compileArguments(command);
      const [plan] = plans;
      const config = plan && !pipeline && trainingOf(plan);
      if (!config)
        throw new UsageError(
          `${name} is not made by trainingRecipe, and only the built-in trainer's data can be tokenized. For a pipeline, name the recipe of one stage.`,
        );
      const session = await openSession();
      if (on !== undefined) {
        if (show !== undefined) throw new UsageError("--show reads the data on this machine, so it takes no --on.");
        return launchBeside(session, plan, (launcher) => cacheRecipe(config, launcher), { name: "tokenize" }, flags);
      }
      if (show !== undefined && show > config.trainer.max_iter) {
        throw new UsageError(`${name} has no step ${show}: trainer.max_iter is ${config.trainer.max_iter}.`);
      }
      const cwd = session.workspace.dir;
      const result = await askWorker<{ fingerprint: string; samples?: Sample[] }>(
        "data/preview.py",
        { config: { ...config, data: filledHere(config.data, cwd) }, step: show ?? null },
        { cwd, needs: pythonNeeds(plan, cwd), dialog },
      );
      if (show !== undefined && RunFolder.isAt(name)) await warnOfOtherData(name, show, result.fingerprint);
      if (json) return print(JSON.stringify(result, null, 2));
      print(result.samples ? samplesView(result.samples) : `The data of ${name} is ready.`);
    },
  );
}

/** The checkpoint that first covers the step says which data the run had then. */
async function warnOfOtherData(runDir: string, step: number, fingerprint: string): Promise<void> {
  const checkpoints = await listCheckpoints(localHost, runDir);
  const had = (checkpoints.find((each) => each.step >= step) ?? checkpoints.at(-1))?.metadata?.data_fingerprint;
  if (had === undefined || had === fingerprint) return;
  dialog.notice("warning: the data or the tokenizer has changed since this run, so it did not see these samples.");
}

function filledHere(data: TrainingConfig["data"], projectDir: string): unknown {
  return mapLeaves(data, (leaf, keys) => {
    if (typeof leaf !== "string") return leaf;
    const filled = fillLate(leaf, { env: process.env, projectDir, packageDir: packageDir() });
    if (!/\$\{[\w.]+:/.test(filled)) return filled;
    throw new UsageError(`data.${keys.join(".")} is ${leaf}, which only a job can fill. Override it, or add --on.`);
  });
}
