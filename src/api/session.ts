import { openRunLauncher, type Session } from "../../launchers/registry.ts";
import type { Status } from "../../schemas/run.ts";
import { fetchStatuses } from "../runs/judging/follow.ts";
import type { Launcher } from "../runs/launcher.ts";
import type { Found } from "../runs/store/find.ts";
import type { RunFolder } from "../runs/store/folder.ts";

export type { Session };

/** A run or a sweep, with its launcher open. */
export interface RunSession extends Session, Found {
  launcher: Launcher;
}

/** Opens the launcher that these runs share, for the time that `use` takes. */
export async function withLauncher<T>(
  session: Session,
  found: Found,
  use: (session: RunSession) => Promise<T>,
): Promise<T> {
  const launcher = await openRunLauncher(found.runs[0] as RunFolder, session);
  try {
    return await use({ ...session, ...found, launcher });
  } finally {
    await launcher.close();
  }
}

/** Asks the launcher that these runs share how they stand now. */
export function askStatuses(session: Session, runs: readonly RunFolder[]): Promise<Status[]> {
  return withLauncher(session, { runs: [...runs] }, ({ launcher, access }) => fetchStatuses(runs, launcher, access));
}
