import type { Link } from "../process/link.ts";
import type { AttemptResult, NodeAssignment } from "./job.ts";

export interface Introduction {
  id: string;
  nodes: number;
  ranksPerNode: number;
  nodeRank?: number;
}

/** Each attempt is: `ready` from every node, `start` to each, `ended` from each, and one `outcome` to all. */
export type Message =
  | ({ type: "ready" } & Introduction)
  | { type: "waiting"; present: number }
  | { type: "refused"; reason: string }
  | { type: "start"; place: NodeAssignment }
  | { type: "ended" | "outcome"; outcome: AttemptResult };

export type ExecLink = Link<Message>;
