import { type Cluster, clusterSchema } from "../schemas/cluster.ts";
import type { Dialog } from "../src/base/dialog.ts";
import { UsageError } from "../src/base/errors.ts";
import { offer } from "../src/base/suggest.ts";
import type { Workspace } from "../src/project/settings.ts";
import { isTrusted } from "../src/project/trust.ts";
import type { CallbackAccess } from "../src/runs/judging/callback-code.ts";
import type { Launcher } from "../src/runs/launcher.ts";
import type { RunFolder } from "../src/runs/store/folder.ts";
import { LocalLauncher } from "./local/launcher.ts";

export interface Session {
  workspace: Workspace;
  dialog: Dialog;
  access: CallbackAccess;
}

/** The launcher for `--on`. */
export async function openLauncher(place: string | undefined, session: Session): Promise<Launcher> {
  const { workspace, dialog, access } = session;
  if (place === undefined || (place === "local" && !workspace.settings.clusters.local))
    return new LocalLauncher(dialog, access);
  return slurm(place, clusterNamed(workspace, place), dialog);
}

/** The launcher that a run was started with. */
export async function openRunLauncher(run: RunFolder, session: Session): Promise<Launcher> {
  const { kind, place, cluster } = run.record.launcher;
  if (kind === "local") return new LocalLauncher(session.dialog, session.access);
  if (kind !== "slurm") throw new UsageError(`${run.id} was launched with "${kind}", which this version lacks.`);
  const recorded = clusterSchema.parse(cluster);
  // The way in, the partition and the set-up lines may have changed since; where the run lives has not.
  const current = session.workspace.settings.clusters[place];
  if (current?.dir === recorded.dir) return slurm(place, current, session.dialog);
  // A cluster's set-up lines and SSH config are code.
  if (session.access.trust || isTrusted(JSON.stringify(cluster))) return slurm(place, recorded, session.dialog);
  throw new UsageError(
    `${run.id} is on a cluster that you have not set up. Describe ${place} in recipe.yaml, with dir: ${recorded.dir}`,
  );
}

export function clusterNamed({ settings }: Workspace, name: string): Cluster {
  const names = Object.keys(settings.clusters);
  if (names.includes(name)) return settings.clusters[name] as Cluster;
  const advice = names.length > 0 ? offer(name, names) : "Describe it under `clusters:` in recipe.yaml.";
  throw new UsageError(`No cluster is called ${name}. ${advice}`);
}

async function slurm(name: string, cluster: Cluster, dialog: Dialog): Promise<Launcher> {
  return (await import("./slurm/launcher.ts")).slurmLauncher(name, cluster, dialog);
}
