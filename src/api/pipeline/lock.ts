import { join } from "node:path";
import { holdLock } from "../../base/lock.ts";
import { makeFolder } from "../../base/make-folder.ts";
import { makeRunsDir } from "../../runs/store/create.ts";
import { pipelinesDir } from "../../runs/store/pipelines.ts";
import type { Session } from "../session.ts";

/** Packing a large snapshot keeps the holder from showing that it lives. */
const STALE_MILLISECONDS = 30_000;

/** Lets one command at a time change which runs the project's pipelines need, so that no stage is started twice. */
export async function alone<T>({ workspace, dialog }: Session, work: () => Promise<T>): Promise<T> {
  const dir = pipelinesDir(workspace.runsDir);
  makeRunsDir(workspace);
  makeFolder(dir);
  const release = await holdLock(join(dir, "lock"), STALE_MILLISECONDS, "command on this project's pipelines", dialog);
  return work().finally(release);
}
