import { MOST_FOLDERS_ONE_BY_ONE, syncFolders, syncPath } from "../../base/sync-to-disk.ts";
import type { Launch } from "../launcher.ts";
import { BACKUP_FILE } from "./record-names.ts";

/** Waits until these new attempts, and the records of their runs, are on the disk. The runs' other files are left alone. */
export function syncRecords(launches: readonly Pick<Launch, "run" | "attempt">[]): void {
  syncFolders(launches.map(({ run, attempt }) => run.attemptPath(attempt)));
  // For more than these, that has flushed the whole file system.
  if (launches.length > MOST_FOLDERS_ONE_BY_ONE) return;
  for (const { run } of launches) for (const name of ["run.json", BACKUP_FILE, ""]) syncPath(run.path(name));
}
