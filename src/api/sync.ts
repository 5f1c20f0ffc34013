import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { AUDIENCE_DIR, type Tracker } from "../../schemas/audience.ts";
import type { Status } from "../../schemas/run.ts";
import { masked } from "../audience/site.ts";
import { TrackerClient } from "../audience/trackers/client.ts";
import { behindFile, ownLoggerFile } from "../audience/trackers/files.ts";
import { EnvironmentError, isRecipeError, UsageError } from "../base/errors.ts";
import { makeFolder } from "../base/make-folder.ts";
import { secretsOf } from "../plan/late-values.ts";
import type { Workspace } from "../project/settings.ts";
import { findPython } from "../python/find.ts";
import { audienceOf, audienceSecrets } from "../runs/audience.ts";
import { fetchStatuses, isLive } from "../runs/judging/follow.ts";
import { pythonNeeds } from "../runs/python-needs.ts";
import type { RunFolder } from "../runs/store/folder.ts";
import type { RunSession } from "./session.ts";

export interface Synced {
  id: string;
  tracker: Tracker["kind"];
  /** How many values of metrics the tracker lacked. */
  sent: number;
  /** Why the run was left alone. */
  skipped?: string;
  /** A damaged line that could not be sent. */
  damage?: string;
  error?: string;
}

/** Sends these runs to the trackers of today's settings, as far as they lack them. */
export async function* syncRuns(session: RunSession): AsyncGenerator<Synced> {
  const { workspace, runs, launcher, access } = session;
  const { settings } = workspace;
  if (settings.trackers.length === 0) {
    throw new UsageError("No tracker is set. Name one in recipe.yaml, as in: trackers: [{ kind: tensorboard }]");
  }
  const statuses = await fetchStatuses(runs, launcher, access);
  const site = { python: await pythonFor(workspace, session), dir: workspace.dir, env: process.env };
  for (const tracker of settings.trackers) {
    const client = new TrackerClient(tracker, site);
    try {
      for (const [index, run] of runs.entries()) {
        const result = await syncRun(session, client, tracker, run, statuses[index] as Status).catch((error) => {
          if (!isRecipeError(error)) throw error;
          return { sent: 0, error: masked(error.message, audienceSecrets(settings), process.env) };
        });
        yield { id: run.id, tracker: tracker.kind, ...result };
        // A tracker that is down would fail for each further run too, and take its time about it.
        if ("error" in result) break;
      }
    } finally {
      client.close();
    }
  }
}

async function syncRun(
  { launcher, workspace }: RunSession,
  client: TrackerClient,
  tracker: Tracker,
  run: RunFolder,
  { state, message, attempt }: Status,
): Promise<Pick<Synced, "sent" | "skipped" | "damage">> {
  if (state === "pending" && attempt === 0 && !run.exit(0)) return { sent: 0, skipped: "it has not started" };
  const { host, dir } = await launcher.home(run);
  const [behind, ownLogger] = await host.read(
    [behindFile(tracker), ownLoggerFile(tracker)].map((file) => ({ path: join(dir, file) })),
  );
  if (isLive(state) && behind?.length === 0) return { sent: 0, skipped: "its supervisor is sending it" };
  if (isLive(state) && ownLogger && tracker.kind === "wandb") {
    return { sent: 0, skipped: "its program is logging to it" };
  }
  makeFolder(run.path(AUDIENCE_DIR));
  if (ownLogger) writeFileSync(run.path(ownLoggerFile(tracker)), ownLogger);
  await client.open(run, isLive(state));
  const sent = await client.catchUp(isLive(state));
  const recorded = audienceOf(run);
  const secrets = [...secretsOf(run.plan()), ...audienceSecrets(recorded), ...audienceSecrets(workspace.settings)];
  const time = isLive(state) ? undefined : run.exit(attempt)?.time;
  await client.leave({ state, message: masked(message, secrets, process.env), time });
  // This tracker also stands in for one of its kind whose address has been corrected since.
  const others = new Set(workspace.settings.trackers.filter((other) => other !== tracker).map(behindFile));
  const settled = (recorded?.trackers ?? []).filter(
    (each) => each.kind === tracker.kind && !others.has(behindFile(each)),
  );
  if (!isLive(state) && settled.length > 0) await host.remove(settled.map((each) => join(dir, behindFile(each))));
  return { sent, damage: client.damage };
}

/** The Python of a run that ran here has the clients, if any has. That of a cluster is not on this machine. */
async function pythonFor({ dir }: Workspace, { runs, launcher }: RunSession): Promise<string> {
  const [run] = runs as [RunFolder];
  const named = launcher.needsConnection || run.record.discovered ? {} : pythonNeeds(run.plan(), dir);
  const python = await findPython({ ...named, torch: false });
  if (python) return python.program;
  throw new EnvironmentError("The trackers' clients need Python 3.10 or newer. Install one, or set RECIPE_PYTHON.");
}
