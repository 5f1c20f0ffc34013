import type { JobSettings } from "../../../schemas/job.ts";
import { STOPPED_EXIT_CODE } from "../../../schemas/run.ts";

/** `jobs/NAME/PART.json` on the claim. Only the version that wrote it reads it. */
export interface PodSettings
  extends Pick<JobSettings, "submission" | "code" | "links" | "grace_seconds" | "max_requeues"> {
  python: string;
  vars: Record<string, string>;
  cpus?: number;
  service: string;
  placement_seconds: number;
  /** Distinguishes the run's own pods from anything else that connects. */
  token: string;
}

/** A pod exits with this to be replaced. */
export const REPLACE = STOPPED_EXIT_CODE;
/**
 * The exit codes on which Kubernetes replaces a pod: `REPLACE`, and that of a SIGTERM which came before its handler.
 */
export const REPLACED_ON = [REPLACE, 143];

/** Where the first pod listens for the others. */
export const LEADER_PORT = 29399;
