import { type Cluster, clusterSchema } from "../schemas/cluster.ts";
import type { Dialog } from "../src/base/dialog.ts";
import { UsageError } from "../src/base/errors.ts";
import { offer } from "../src/base/suggest.ts";
import type { Workspace } from "../src/project/settings.ts";
import { isTrusted } from "../src/project/trust.ts";
import type { CallbackAccess } from "../src/runs/judging/callback-code.ts";
import type { Launcher } from "../src/runs/launcher.ts";
import type { RunFolder } from "../src/runs/store/folder.ts";

export interface Session {
  workspace: Workspace;
  dialog: Dialog;
  access: CallbackAccess;
}

/** `cluster` gives the place's settings. A launcher that needs none does not call it. */
type LauncherFactory = (place: string, cluster: () => Cluster, session: Session) => Promise<Launcher>;

/** Every kind of launcher, by the name that `run.json` records. Each is loaded on first use, and connects to nothing yet. */
const FACTORIES = new Map<string, LauncherFactory>([
  [
    "local",
    async (_place, _cluster, { dialog, access, workspace }) =>
      new (await import("./local/launcher.ts")).LocalLauncher(dialog, access, workspace.settings.queue.respect_others),
  ],
  [
    "slurm",
    async (place, cluster, { dialog }) => (await import("./slurm/launcher.ts")).slurmLauncher(place, cluster(), dialog),
  ],
]);

/** The launcher for `--on`. */
export async function openLauncher(place: string | undefined, session: Session): Promise<Launcher> {
  const isHere = place === undefined || (place === "local" && !session.workspace.settings.clusters.local);
  const name = place ?? "local";
  const factory = FACTORIES.get(isHere ? "local" : "slurm") as LauncherFactory;
  return factory(name, () => clusterNamed(session.workspace, name), session);
}

/** The launcher that a run was started with. */
export async function openRunLauncher(run: RunFolder, session: Session): Promise<Launcher> {
  const { kind, place } = run.record.launcher;
  const factory = FACTORIES.get(kind);
  if (!factory) throw new UsageError(`${run.id} was launched with "${kind}", which this version lacks.`);
  return factory(place, () => clusterOfRun(run, session), session);
}

/** Who holds this machine's GPUs and who waits for them, as rows of a run, a user and what it does. */
export async function gpuQueueHere(): Promise<string[][]> {
  return (await import("./process/queue/view.ts")).queueRows();
}

/** Sorts runs into groups that one launcher can serve. */
export function groupByLauncher(runs: readonly RunFolder[]): [RunFolder, ...RunFolder[]][] {
  const groups = new Map<string, [RunFolder, ...RunFolder[]]>();
  for (const run of runs) {
    const { kind, place, cluster } = run.record.launcher;
    const key = JSON.stringify([kind, place, (cluster as Partial<Cluster> | undefined)?.dir]);
    const group = groups.get(key);
    if (group) group.push(run);
    else groups.set(key, [run]);
  }
  return [...groups.values()];
}

export function clusterNamed({ settings }: Workspace, name: string): Cluster {
  const names = Object.keys(settings.clusters);
  if (names.includes(name)) return settings.clusters[name] as Cluster;
  const advice = names.length > 0 ? offer(name, names) : "Describe it under `clusters:` in recipe.yaml.";
  throw new UsageError(`No cluster is called ${name}. ${advice}`);
}

function clusterOfRun(run: RunFolder, { workspace, access }: Session): Cluster {
  const { place, cluster } = run.record.launcher;
  const recorded = clusterSchema.parse(cluster);
  // The way in, the partition and the set-up lines may have changed since; where the run lives has not.
  const current = workspace.settings.clusters[place];
  if (current?.dir === recorded.dir) return current;
  // A cluster's set-up lines and SSH config are code.
  if (access.trust || isTrusted(JSON.stringify(cluster))) return recorded;
  throw new UsageError(
    `${run.id} is on a cluster that you have not set up. Describe ${place} in recipe.yaml, with dir: ${recorded.dir}`,
  );
}
