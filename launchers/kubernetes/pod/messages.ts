import type { WorkerExit, WorkerSignal } from "../../../src/supervisor/protocol.ts";
import type { Link } from "../../process/link.ts";
import type { Placement } from "../../process/worker-commands.ts";

export interface Start extends Pick<Placement, "cwd" | "masterAddress" | "masterPort" | "restarts"> {
  attempt: number;
}

/** What the other pods say to the first, which supervises the run. `failure` says why a pod's script could not get ready. */
export type Report =
  | { type: "hello"; index: number; token: string; failure?: string }
  | { type: "evicted" }
  | { type: "exited"; exit: WorkerExit }
  | { type: "gone" };

/** What the first pod tells them. */
export type Order =
  | { type: "welcome" }
  | { type: "start"; start: Start }
  | { type: "signal"; signal: WorkerSignal }
  | { type: "end"; code: number };

export type PodLink = Link<Report | Order>;
