import { LocalLauncher } from "../../launchers/local/launcher.ts";
import { openLauncher, openRunLauncher, type Session } from "../../launchers/registry.ts";
import type { RunEvent } from "../../schemas/events.ts";
import type { Plan } from "../../schemas/plan.ts";
import type { Status } from "../../schemas/run.ts";
import { silentDialog } from "../base/dialog.ts";
import { UsageError } from "../base/errors.ts";
import { callbacksOf, recipeOf } from "../compile/compile.ts";
import { findProject } from "../project/project.ts";
import { openWorkspace } from "../project/settings.ts";
import { eventsOf } from "../runs/events/history.ts";
import type { CallbackAccess } from "../runs/judging/callback-code.ts";
import { fetchStatuses, follow, isLive } from "../runs/judging/follow.ts";
import { launchRuns } from "../runs/launch.ts";
import type { Launcher } from "../runs/launcher.ts";
import { findRuns } from "../runs/store/find.ts";
import type { RunFolder } from "../runs/store/folder.ts";
import type { LaunchSettings, OpenSettings, Run, RunStatus } from "./types.ts";

export async function launch(plan: Plan, settings: LaunchSettings, library: CallbackAccess["library"]): Promise<Run> {
  const recipe = recipeOf(plan);
  const session = await sessionIn(settings.cwd, { library, live: recipe && callbacksOf(recipe, plan.overrides) });
  const launcher = await openLauncher(settings.on, session);
  const { runDir, detach } = settings;
  const inPlace = !detach && launcher instanceof LocalLauncher;
  let judged: Promise<unknown> | undefined;
  try {
    const runs = await launchRuns({ ...session, launcher }, { plans: [plan], runDir, detach, inPlace });
    // Workers that this process supervises are judged whether or not the caller waits.
    if (launcher.supervising) judged = follow(runs, launcher, session.access);
    return handleOf(runs[0] as RunFolder, session, judged);
  } finally {
    if (!judged) await launcher.close();
  }
}

export async function openRun(
  name: string,
  { cwd, trust }: OpenSettings,
  library: CallbackAccess["library"],
): Promise<Run> {
  const session = await sessionIn(cwd, { library, trust });
  const { runs, sweep } = findRuns(session.workspace, name);
  if (runs.length > 1) throw new UsageError(`${sweep} is a sweep. Open one of its runs, such as ${runs[0]?.id}.`);
  return handleOf(runs[0] as RunFolder, session);
}

async function sessionIn(cwd: string | undefined, access: CallbackAccess): Promise<Session> {
  return { workspace: await openWorkspace(findProject(cwd)), dialog: silentDialog, access };
}

function handleOf(run: RunFolder, session: Session, judged?: Promise<unknown>): Run {
  const ask = async (use: (launcher: Launcher) => Promise<Status[]>): Promise<RunStatus> => {
    const launcher = await openRunLauncher(run, session);
    const [status] = await use(launcher).finally(() => launcher.close());
    const { id, state, step, checks, attempt, message, metrics } = status as Status;
    return { id, state, step, checks, attempt, message, metrics };
  };
  const status = (): Promise<RunStatus> => ask((launcher) => fetchStatuses([run], launcher, session.access));
  const wait = async (): Promise<RunStatus> => {
    await judged;
    const now = await status();
    return isLive(now.state) ? ask((launcher) => follow([run], launcher, session.access)) : now;
  };
  return {
    id: run.id,
    dir: run.dir,
    plan: run.plan(),
    status,
    wait,
    events: (): Iterable<RunEvent> => eventsOf(run),
    async cancel() {
      await ask(async (launcher) => {
        const statuses = await fetchStatuses([run], launcher, session.access);
        if (statuses.some(({ state }) => isLive(state)))
          await launcher.stop([run], { reason: "cancelled", message: "", force: false });
        return statuses;
      });
      return wait();
    },
  };
}
