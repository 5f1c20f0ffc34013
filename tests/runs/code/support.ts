import { command, compile, defineRecipe } from "../../../src/index.ts";
import { findProject } from "../../../src/project/project.ts";
import { openWorkspace } from "../../../src/project/settings.ts";
import { takeSnapshot } from "../../../src/runs/code/snapshot.ts";
import { createRuns, draftRuns } from "../../../src/runs/store/create.ts";
import { folder } from "../../support/cli.ts";

export const project = (files = {}) => folder({ "recipe.yaml": "", ...files });

/** A recipe that runs `cmd` in a shell, and needs no PyTorch. */
export const SHELL_RECIPE = {
  "recipes/sh.ts": `import { command, defineRecipe } from "recipe-run";
    export default defineRecipe({ task: command(["sh", "-c", "\${cmd}"]), config: { cmd: "true", seed: 0 } });`,
};

export async function snapshot(dir, options = {}) {
  const notices = [];
  const workspace = await openWorkspace(findProject(dir));
  const dialog = { notice: (text) => notices.push(text) };
  return { ...(await takeSnapshot(workspace, { plans: [{}], dialog, ...options })), notices, workspace };
}

/** Makes the folders of a run, or of a sweep with `points`, and starts nothing. */
export async function makeRuns(dir, { points = undefined, runDir = undefined, ...options } = {}) {
  const taken = await snapshot(dir, options);
  const plan = { ...compile(defineRecipe({ task: command(["true"]), config: {} })), recipe: "r" };
  const launcher = { handle: () => ({ kind: "local", place: "local" }) };
  const plans = Array.from({ length: points ?? 1 }, () => plan);
  const request = { plans, varied: points && plans.map(() => []), snapshot: taken, runDir };
  const drafts = draftRuns(taken.workspace, launcher, request);
  createRuns(taken.workspace, launcher, drafts, request);
  taken.discard();
  return drafts.map(({ run }) => run);
}
