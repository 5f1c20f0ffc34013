import { type Cluster, clusterKinds, clusterSchema, type KubernetesCluster } from "../schemas/cluster.ts";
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

/** Every kind of launcher is loaded on first use, and connects to nothing yet. No cluster means this machine. */
async function launcherFor(place: string, cluster: Cluster | undefined, session: Session): Promise<Launcher> {
  const { dialog, access, workspace } = session;
  const respectsOthers = workspace.settings.queue.respect_others;
  if (!cluster) return new (await import("./local/launcher.ts")).LocalLauncher(dialog, access, respectsOthers);
  switch (cluster.kind) {
    case "ssh":
      return new (await import("./ssh/launcher.ts")).BoxLauncher(place, cluster, dialog, respectsOthers);
    case "kubernetes":
      return new (await import("./kubernetes/launcher.ts")).KubernetesLauncher(place, cluster, dialog);
    default:
      return new (await import("./slurm/launcher.ts")).SlurmLauncher(place, cluster, dialog);
  }
}

/** The launcher for `--on`. */
export async function openLauncher(place: string | undefined, session: Session): Promise<Launcher> {
  const isHere = place === undefined || (place === "local" && !session.workspace.settings.clusters.local);
  return launcherFor(place ?? "local", isHere ? undefined : clusterNamed(session.workspace, place), session);
}

/** The launcher that a run was started with. */
export async function openRunLauncher(run: RunFolder, session: Session): Promise<Launcher> {
  const { kind, place } = run.record.launcher;
  if (kind !== "local" && !Object.hasOwn(clusterKinds, kind)) {
    throw new UsageError(`${run.id} was launched with "${kind}", which this version lacks. Upgrade recipe-run.`);
  }
  return launcherFor(place, kind === "local" ? undefined : clusterOfRun(run, session), session);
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
    const { dir, claim, namespace, context } = (cluster ?? {}) as Partial<KubernetesCluster>;
    const key = JSON.stringify([kind, place, dir, claim, namespace, context]);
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
  if (current?.dir === recorded.dir && (current.kind ?? "slurm") === (recorded.kind ?? "slurm")) {
    if (current.kind !== "kubernetes" || recorded.kind !== "kubernetes") return current;
    // The user may have made another context the current one since.
    const { claim, namespace = current.namespace, context } = recorded;
    return { ...current, claim, namespace, context: current.context ?? context };
  }
  // A cluster's set-up lines and SSH config are code.
  if (access.trust || isTrusted(JSON.stringify(cluster))) return recorded;
  throw new UsageError(
    `${run.id} is on a cluster that you have not set up. Describe ${place} in recipe.yaml, with dir: ${recorded.dir}`,
  );
}
