import { existsSync, linkSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { ownerSchema } from "../../../schemas/run.ts";
import { isDiskFull } from "../../base/disk-failure.ts";
import { UsageError } from "../../base/errors.ts";
import { isAlive, thisProcess } from "../../base/process-identity.ts";
import type { RunFolder } from "./folder.ts";
import { CLEANING_FILE } from "./record-names.ts";
import { recordText } from "./records.ts";

/**
 * Marks a run as being cleaned while `work` runs. `work` must look for a newer attempt only now, and a resume looks
 * for the marker after it has claimed its attempt, so at least one of the two sees the other.
 */
export async function whileMarkedAsCleaning<T>(run: RunFolder, work: () => Promise<T>): Promise<T> {
  const marker = run.path(CLEANING_FILE);
  if (isHeld(marker)) throw new UsageError("another `recipe clean` is working on it");
  rmSync(marker, { force: true });
  try {
    writeFileSync(marker, recordText(thisProcess()), { flag: "wx" });
  } catch (error) {
    if (!isDiskFull(error)) throw error;
    // Cleaning matters most on a full disk. An empty marker will do, and where no inode is left, so will a hard link.
    if (!existsSync(marker)) linkSync(run.attemptPath(0, "plan.json"), marker);
  }
  try {
    return await work();
  } finally {
    rmSync(marker, { force: true });
  }
}

function isHeld(marker: string): boolean {
  try {
    return isAlive(ownerSchema.parse(JSON.parse(readFileSync(marker, "utf8")))) === true;
  } catch {
    // There is no marker, or it names no process.
    return false;
  }
}
