// Which files of a run folder are its records. Every other file belongs to the user's program, or is a log.

import { AUDIENCE_DIR } from "../../../schemas/audience.ts";
import { markers } from "../../../schemas/run.ts";

/** Copies of the two records that cannot be worked out again. The first attempt's plan has its copy in `plan.json`. */
export const BACKUP_FILE = "run.backup.json";
export const PLAN_BACKUP_FILE = "plan.backup.json";
/** Exists while `recipe clean` works on the run, and keeps `recipe resume` out. */
export const CLEANING_FILE = "cleaning";

/** What a launch or a resume writes and a job reads. These are all that is sent to a cluster. */
export const LAUNCH_RECORDS = {
  run: ["run.json", BACKUP_FILE, "plan.json", "config.yaml", "callbacks.mjs", "callbacks-first.mjs"],
  attempt: ["plan.json", PLAN_BACKUP_FILE, markers.allowChanges, "resume.json"],
} as const;

/** What each machine keeps for itself, or what following a job mirrors. */
const OTHER_RECORDS = {
  run: ["status.json", CLEANING_FILE, AUDIENCE_DIR],
  attempt: [
    "owner.json",
    "exit.json",
    "stop.json",
    "events",
    markers.heartbeat,
    markers.judged,
    markers.exitReserve,
    markers.ended,
  ],
} as const;

const RUN_RECORDS = new Set<string>([...LAUNCH_RECORDS.run, ...OTHER_RECORDS.run]);
const ATTEMPT_RECORDS = new Set<string>([...LAUNCH_RECORDS.attempt, ...OTHER_RECORDS.attempt]);

/** Whether a path, relative to a run folder, is one of the run's records or lies in one. */
export function isRunRecord(path: string): boolean {
  const [first = "", attempt = "", name = ""] = path.split("/");
  if (first === "attempts") return attempt.startsWith(".") || ATTEMPT_RECORDS.has(name);
  return RUN_RECORDS.has(first) || /^code(-[0-9a-f]{12})?\.tar$/.test(first);
}
