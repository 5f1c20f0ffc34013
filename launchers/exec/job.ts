/** A bit for stdout (1) and one for stderr (2): for all workers, or by local rank. */
export type Streams = number | Map<number, number>;

/** Where the launchers of several nodes find each other. */
export interface Meeting {
  host: string;
  port: number;
  /** Given under the static backend. Under c10d, ranks go by order of arrival. */
  nodeRank?: number;
  /** Under c10d, whether this machine is `host`, where its addresses do not show that. */
  isHost?: boolean;
  timeoutSeconds: number;
}

/** What `recipe exec` runs on this node. */
export interface ExecJob {
  id: string;
  /** Undefined runs `argv` as it is. */
  python: string | undefined;
  argv: string[];
  nodes: number;
  ranksPerNode: number;
  /** Only for more than one node. */
  meeting?: Meeting;
  masterAddress: string;
  /** Undefined takes a free one. */
  masterPort?: number;
  role: string;
  maxRestarts: number;
  graceSeconds: number;
  logs: { dir?: string; redirects: Streams; tee: Streams; shownRanks?: number[]; prefix: string };
}

/** This node's place among the others, for one attempt. */
export interface NodeAssignment {
  nodeRank: number;
  firstRank: number;
  worldSize: number;
  masterAddress: string;
  masterPort: number;
}

/** How an attempt ended: 0, or the first failure on any node. */
export interface AttemptResult {
  code: number;
  nodeRank?: number;
  rank?: number;
}

/** The launchers of one job, as one of them sees it. */
export interface Group {
  /** Waits until every node is ready for an attempt. Undefined if one has left for good. */
  begin(): Promise<NodeAssignment | undefined>;
  /** Tells the others how this node's workers end. Settles at the first failure anywhere, or once all have succeeded. */
  outcome(own: Promise<AttemptResult>): Promise<AttemptResult>;
  leave(): void;
}

/** The terminal, which this folder never writes to itself. */
export interface Terminal {
  notice(message: string): void;
  /** Shows a worker's output. Settles once the reader has taken it. */
  relay(stream: "stdout" | "stderr", bytes: Buffer): Promise<void>;
}
