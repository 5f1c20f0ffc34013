// Whether an earlier run with a stage's identity can stand for that stage today.
import { readFileSync } from "node:fs";
import { join, relative } from "node:path";
import { OUTPUTS_FILE, outputsSchema, USED_FOLDER } from "../../../schemas/pipeline.ts";
import type { Plan } from "../../../schemas/plan.ts";
import type { Status } from "../../../schemas/run.ts";
import { callbacksOf, recipeOf } from "../../compile/compile.ts";
import type { CompiledStage } from "../../pipeline/compile.ts";
import { describeDifference, digestOf, haveChanged, planIdentity } from "../../pipeline/identity.ts";
import { installedChanges, PACKAGES_FILE, readInstalled } from "../../python/installed.ts";
import { sourceOf } from "../../recipe/load/load.ts";
import type { Recipe } from "../../recipe/types.ts";
import { customCallbackNames, storedCallbackCode } from "../../runs/judging/callback-code.ts";
import { fetchStatuses, isLive } from "../../runs/judging/follow.ts";
import type { LaunchContext } from "../../runs/launch.ts";
import { changedFiles, parseUses, relevantChanges, touchedFiles } from "../../runs/reuse/code.ts";
import { alteredOutput } from "../../runs/reuse/outputs.ts";
import { RunFolder } from "../../runs/store/folder.ts";
import { namesAllItReads } from "../../training/training-plan.ts";
import type { Session } from "../session.ts";
import { hasSucceeded } from "../success.ts";
import type { Present } from "./present.ts";

export class ReuseJudge {
  readonly #changes = new Map<string, string[]>();

  constructor(
    private readonly context: LaunchContext & Session,
    private readonly present: Present,
  ) {}

  /** Why the run cannot stand for the stage. Undefined if it can. */
  async objection(stage: CompiledStage, run: RunFolder, status: Status): Promise<string | undefined> {
    const { state, attempt, message } = status;
    if (!hasSucceeded(status) && !isLive(state)) return `it is ${state}: ${message}`;
    if (isLive(state) && run.stopRequest(attempt)) return "it has been told to stop";
    if (run.record.cleaned) return "its checkpoints have been cleaned";
    if (run.record.later_code) return "it was resumed with other code";
    const first = attempt > 0 ? planIdentity(run.plan(0)) : {};
    for (let later = 1; later <= attempt; later++) {
      const difference = describeDifference(first, planIdentity(run.plan(later)));
      if (difference) return `it was resumed after ${difference}`;
    }
    const changed = this.#changedSince(run);
    if (!changed) return "its recorded code is gone or damaged";
    if (!isLive(state))
      return (await this.#ofFiles(stage, run, attempt, changed)) ?? this.#ofCallbacks(stage.plan, run);
    // What it will use is not known yet, and nor is what today's callbacks would say.
    const edited = [...changed, ...(await this.#touchedSoFar(run))];
    if (edited.length > 0) return `it is still going, and ${haveChanged(edited)}`;
    return digestOf(run.plan().callbacks) === digestOf(stage.plan.callbacks) ? undefined : "it has other callbacks";
  }

  #changedSince(run: RunFolder): string[] | undefined {
    const { files, digests } = this.present;
    const code = run.code();
    const then = digests.manifest(code);
    if (then && !this.#changes.has(code.code_hash)) {
      this.#changes.set(code.code_hash, changedFiles(then, files, this.context.workspace.dir, digests));
    }
    return this.#changes.get(code.code_hash);
  }

  /** Looks at what the run left where it ran. */
  async #ofFiles(stage: CompiledStage, run: RunFolder, last: number, changed: string[]): Promise<string | undefined> {
    const { workspace, launcher } = this.context;
    const { host, dir } = await launcher.home(run);
    const listing = (await host.list(join(dir, "attempts"))).map(({ path }) => path);
    const named = (pattern: string): string[] => listing.filter((path) => new RegExp(`^\\d+/${pattern}`).test(path));
    const [packages, logs] = [named(`${PACKAGES_FILE}$`), named(`${USED_FOLDER}/`)];
    const paths = [`${last}/${OUTPUTS_FILE}`, ...packages, ...logs];
    const [record, ...files] = await host.read(paths.map((path) => ({ path: join(dir, "attempts", path) })));

    const now = await this.present.installed(stage.plan);
    for (const file of now === "unseen" ? [] : [files[0], ...files.slice(1, packages.length)]) {
      const then = packages.length > 0 && readInstalled(`${file}`);
      if (!then || typeof now !== "object") return "its Python packages cannot be compared with today's";
      const [change] = installedChanges(then, now);
      if (change) return change;
    }

    const isLogged = (path: string): boolean => logs.some((log) => log.split("/")[0] === path.split("/")[0]);
    const uses = packages.every(isLogged) ? parseUses(files.slice(packages.length)) : undefined;
    const isOpaque = stage.plan.task?.kind === "command" || Boolean(uses?.some(([kind]) => kind === "start"));
    const listsInputs = stage.inputs !== undefined || namesAllItReads(stage.plan);
    if (run.code().partial && (!uses || (isOpaque && !listsInputs))) {
      return "its code was not recorded. Add a recipe.yaml to make this folder a project";
    }
    const inputs = sourceOf(recipeOf(stage.plan) as Recipe)?.inputs ?? [];
    const composed = new Set(inputs.map((file) => relative(workspace.dir, file)));
    const then = this.present.digests.manifest(run.code()) ?? new Map();
    const edited = [
      ...relevantChanges(changed, { uses, isOpaque, listsInputs, composed, then }, workspace),
      ...(launcher.needsConnection ? [] : touchedFiles(uses ?? [], workspace)),
    ];
    if (edited.length > 0) return haveChanged([...new Set(edited)]);

    const outputs = parseOutputs(record);
    if (outputs?.changed_input) return `${outputs.changed_input} was changed between its launch and its end`;
    return outputs ? alteredOutput(host, dir, outputs.files) : "it has no record of its outputs";
  }

  /** Which of the unrecorded files that a live run has used so far have changed since. */
  async #touchedSoFar(run: RunFolder): Promise<string[]> {
    const { workspace, launcher } = this.context;
    if (launcher.needsConnection) return [];
    const { host, dir } = await launcher.home(run);
    const logs = (await host.list(join(dir, "attempts"))).filter(({ path }) => path.split("/")[1] === USED_FOLDER);
    const texts = await host.read(logs.map(({ path }) => ({ path: join(dir, "attempts", path) })));
    return touchedFiles(parseUses(texts) ?? [], workspace);
  }

  async #ofCallbacks(plan: Plan, run: RunFolder): Promise<string | undefined> {
    const { launcher, access } = this.context;
    const recipe = recipeOf(plan) as Recipe;
    const hasSameCode = (): boolean | undefined =>
      storedCallbackCode(run.dir)?.equals(readFileSync(sourceOf(recipe)?.bundle as string));
    const isSame = digestOf(run.plan().callbacks) === digestOf(plan.callbacks);
    if (isSame && (customCallbackNames(plan).length === 0 || hasSameCode())) return undefined;
    const options = { ...access, live: callbacksOf(recipe, plan.overrides), replay: true };
    const [status] = (await fetchStatuses([new WithCallbacks(run.dir, plan.callbacks)], launcher, options)) as [Status];
    return hasSucceeded(status) ? undefined : `it fails today's callbacks: ${status.message}`;
  }
}

/** A run as it would be if it had been launched with other callbacks. */
class WithCallbacks extends RunFolder {
  constructor(
    dir: string,
    private readonly callbacks: Plan["callbacks"],
  ) {
    super(dir);
  }

  override plan(attempt?: number): Plan {
    return { ...super.plan(attempt), callbacks: this.callbacks };
  }
}

function parseOutputs(record: Buffer | undefined): ReturnType<typeof outputsSchema.parse> | undefined {
  try {
    return outputsSchema.parse(JSON.parse(`${record}`));
  } catch {
    return undefined;
  }
}
