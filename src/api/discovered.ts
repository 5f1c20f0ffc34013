import { openLauncher } from "../../launchers/registry.ts";
import { UsageError } from "../base/errors.ts";
import { counted } from "../base/wording.ts";
import type { Archive } from "../runs/code/archive.ts";
import type { RunFolder } from "../runs/store/folder.ts";
import { type Session, withLauncher } from "./session.ts";

// A discovered run is one whose records were copied from a cluster, because another machine launched or resumed it.

/** Gives this project a folder for each run that lies in the cluster's folder. */
export async function discoverRuns(session: Session, place: string): Promise<void> {
  // Runs may still be listed by the name of a cluster that is no longer in the settings.
  if (!Object.hasOwn(session.workspace.settings.clusters, place)) return;
  const launcher = await openLauncher(place, session);
  try {
    const count = await launcher.discover?.(session.workspace);
    if (count) session.dialog.notice(`Found ${counted(count, "run")} on ${place} that this project did not have.`);
  } finally {
    await launcher.close();
  }
}

/**
 * To be called before runs are resumed or launched again. It refuses discovered ones unless the user trusts them, and
 * then fetches the snapshot that `codeOf` names.
 */
export async function admitDiscovered(
  session: Session,
  runs: readonly RunFolder[],
  codeOf: (run: RunFolder) => Archive | undefined,
): Promise<void> {
  const discovered = runs.filter(({ record }) => record.discovered);
  const [first] = discovered;
  if (!first) return;
  if (!session.access.trust) {
    throw new UsageError(
      `${first.id} was launched or resumed from another machine, and its records were copied from ${first.record.launcher.place}. ` +
        "Continuing would run its code here and on the cluster, with your rights. If you trust whoever can write to that " +
        "cluster's folder, add --trust (in a program, open the run with { trust: true }).",
    );
  }
  await withLauncher(session, { runs: discovered }, async ({ launcher }) => {
    await launcher.fetchCode?.(discovered.flatMap((run) => codeOf(run) ?? []));
  });
}
