// Makes and continues the runs of a search, with the launcher that any other run would have.
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { openLauncher } from "../../../launchers/registry.ts";
import type { Cluster } from "../../../schemas/cluster.ts";
import { codeRecordSchema } from "../../../schemas/code.ts";
import type { Plan } from "../../../schemas/plan.ts";
import type { Status } from "../../../schemas/run.ts";
import type { DriverRequest, Site } from "../../../schemas/search.ts";
import { settingsSchema } from "../../../schemas/settings.ts";
import type { Session } from "../../api/session.ts";
import { UsageError } from "../../base/errors.ts";
import { openRecipe } from "../../codegen/program/open-recipe.ts";
import { compile } from "../../compile/compile.ts";
import { describeChange } from "../../diff/describe.ts";
import { diffPlans } from "../../diff/plans.ts";
import type { Workspace } from "../../project/settings.ts";
import type { Recipe } from "../../recipe/types.ts";
import { unpackCode } from "../../runs/code/unpack.ts";
import { customCallbackNames } from "../../runs/judging/callback-code.ts";
import { type LaunchContext, launchRuns } from "../../runs/launch.ts";
import type { LaunchOptions } from "../../runs/launcher.ts";
import { resumePoint } from "../../runs/resume/point.ts";
import { startResume } from "../../runs/resume/resume.ts";
import { joinedId, usualRunDir } from "../../runs/store/create.ts";
import { RunFolder } from "../../runs/store/folder.ts";
import { compileTrial } from "../define.ts";
import type { SearchFolder } from "../folder.ts";
import { overridesAt } from "../space.ts";

export class Trials {
  private constructor(
    private readonly search: SearchFolder,
    readonly context: LaunchContext & Session,
    private readonly recipe: Recipe,
    private readonly options: LaunchOptions & Pick<DriverRequest, "audience">,
  ) {}

  static async open(
    search: SearchFolder,
    request: DriverRequest,
    site: Site | undefined,
    { dialog, access }: Omit<Session, "workspace">,
  ): Promise<Trials> {
    const { template, max_parallel } = search.record;
    const session = { workspace: workspaceOf(search, request, site), dialog, access };
    const recipe = await recordedRecipe(search, site ? undefined : template.project, session);
    const launcher = await openLauncher(site && template.launcher.place, session);
    const options = {
      detach: true,
      sharedBy: max_parallel,
      skipPreflight: request.skip_preflight,
      queue: request.queue,
      audience: request.audience,
    };
    return new Trials(search, { ...session, launcher }, recipe, options);
  }

  /** The folder of the run with this index, which may not have been made yet. */
  runAt(index: number): RunFolder {
    const { record, dir } = this.search;
    const { id: search, recipe } = record.template;
    const id = joinedId({ id: search, index });
    return new RunFolder(record.holds_trials ? join(dir, id) : usualRunDir(this.context.workspace, recipe, id));
  }

  /** It throws if the recipe's rules refuse the point. */
  plan(index: number, varied: readonly string[]): Plan {
    const { record } = this.search;
    return compileTrial(this.recipe, overridesAt(record, varied), index, { name: record.template.recipe });
  }

  async launch(index: number, varied: string[], plan: Plan): Promise<void> {
    const { search } = this;
    const { template, metric, holds_trials, is_private } = search.record;
    await launchRuns(this.context, {
      ...this.options,
      plans: [plan],
      varied: [varied],
      joins: { id: search.id, index },
      rankBy: metric,
      runDir: holds_trials ? search.dir : undefined,
      snapshot: { file: search.path("code"), record: codeRecordSchema.parse(template), hasPrivateRecipe: is_private },
      callbackCode: customCallbackNames(plan).length > 0 ? readFileSync(search.path("bundle")) : undefined,
    });
  }

  /** Whether the point that the launch was checked with would still pass the pre-flight. */
  async isSampleAccepted(): Promise<boolean> {
    const { search } = this;
    const code = { hash: search.record.template.code_hash, archive: search.path("code") };
    const sample = { run: search.template, attempt: 0, plan: search.samplePlan() };
    return this.context.launcher.preflight([sample], { ...this.options, code }).then(
      () => true,
      () => false,
    );
  }

  /** Starts another attempt of the same plan, from the run's newest good checkpoint. */
  async resume(run: RunFolder, status: Status): Promise<void> {
    const { context } = this;
    const attempt = status.attempt + 1;
    const point = await resumePoint(run, context.launcher, { attempt, failedAtStep: status.failed_at_step });
    const unchanged = { overrides: [], allowChanges: false, currentCode: false, library: context.access.library };
    const launch = { run, attempt, plan: run.plan(), announced: point.record };
    await startResume(context, [launch], { ...this.options, ...unchanged }, false);
  }
}

/** On a cluster, the search's folder has the records that a project's folder for runs would have. */
function workspaceOf(search: SearchFolder, request: DriverRequest, site: Site | undefined): Workspace {
  const { project, launcher, shared = [] } = search.record.template;
  const usual = settingsSchema.parse({ code: { shared }, queue: { respect_others: request.respect_others } });
  // These were checked when they were read from recipe.yaml, and lack only the SSH settings.
  const clusters = site ? { [launcher.place]: site.cluster as Cluster } : {};
  const runsDir = request.runs_dir ?? join(search.dir, ".runs");
  return { dir: project, hasProjectRoot: false, settings: { ...usual, clusters }, runsDir };
}

/** The recipe as it was at the launch. It must give the same plan here as it did there. */
async function recordedRecipe(search: SearchFolder, project: string | undefined, { access }: Session): Promise<Recipe> {
  const { code_hash, source } = search.record.template;
  const dir = join(search.dir, "project");
  unpackCode({ file: search.path("code"), code_hash }, dir, project);
  const recipe = await openRecipe(join(dir, source?.file ?? ""), {
    library: access.library,
    cwd: dir,
    project: dir,
    primary: source?.primary,
    built: existsSync(search.path("bundle")) ? search.path("bundle") : undefined,
  });
  const sample = search.samplePlan();
  const { changes } = diffPlans(sample, compile(recipe, sample.overrides, { name: sample.recipe }));
  if (changes.length === 0) return recipe;
  throw new UsageError(
    [
      "The recipe does not give the same plan where the search runs as it did at the launch:",
      ...changes.map((change) => `  ${describeChange(change)}`),
      "It may read the environment, the clock or a file that is not recorded. Give these values as overrides of a new search.",
    ].join("\n"),
  );
}
