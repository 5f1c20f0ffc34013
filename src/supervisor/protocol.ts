import type { RunEvent } from "../../schemas/events.ts";
import type { ExitRecord, Outcome, StopRequest } from "../../schemas/run.ts";

/** The limits that one job's supervisor works within. */
export interface Policy {
  graceSeconds: number;
  maxRestarts: number;
  maxRequeues: number;
  maxRetries: number;
  stallTimeout?: number | "auto";
  startTimeout?: number;
  /** Set where a scheduler can take the allocation away, and give another. */
  scheduler?: {
    /** The exit code of a worker that the time limit's warning has killed. */
    warningExitCode: number;
  };
}

/** An exit record before it has been given its time. */
export type Ending = Pick<
  ExitRecord,
  "code" | "rank" | "node" | "cause" | "message" | "stop" | "step" | "next" | "outcome" | "succeeded"
>;

/** What an attempt's files say once its workers are gone. */
export interface AttemptFacts {
  /** The step that the attempt began from. */
  startStep: number;
  /** How far the run has got, counting only saved steps if it saves any. Undefined if it reports no steps. */
  step?: number;
  /** The reason in its `train_end` event. */
  endReason?: string;
  /** The callback that failed on an event, and why. */
  failedCallback?: string;
  /** Whether an assertion in a worker failed. */
  failedAssertion?: boolean;
  /** Whether the worker refused its settings or its data, which another allocation would not change. */
  refusedInput?: boolean;
  /** Whether the program would have noticed the time limit's warning. */
  handlesWarning?: boolean;
  diskFull?: boolean;
}

/** What the scheduler says about this job. */
export interface SchedulerView {
  /** Why the scheduler is taking the allocation away, or has announced that it will. */
  interruption?: "timeout" | "preempted" | "lost" | "cancelled";
  /** False once the scheduler has begun to end the job. */
  running: boolean;
  /** The job is back in the queue, so it will start again. */
  requeued: boolean;
  canRequeue: boolean;
  /** Other jobs wait for this one. */
  hasDependents?: boolean;
  lostNode?: string;
  /** What started the supervisor is dead, so the scheduler ends the job although nobody cancelled it. */
  lostScript?: boolean;
}

/** What the supervisor needs of an event. */
export type EventSummary = Pick<RunEvent, "type" | "time"> & { step?: unknown };

export interface WorkerExit {
  code: number;
  rank?: number;
  node?: string;
  /** Why the worker could not be started. */
  message?: string;
}

/** All that the supervisor can learn. Each answer to an action is named after that action. */
export type Observation =
  /** Always the first. A job that the scheduler has started again finds an attempt that has `begun` already. */
  | {
      type: "found";
      begun: boolean;
      exit?: Ending;
      earlier: readonly Ending[];
      stop?: StopRequest;
      killedBy?: { cause: Ending["cause"]; message: string };
    }
  /** Time during which the supervisor itself was frozen is left out. Time spent `reading` events is not silence. */
  | { type: "time"; seconds: number; reading?: boolean }
  | { type: "event"; event: EventSummary; attempt: "this" | "earlier" }
  | { type: "callback-failed"; message: string }
  | { type: "request"; request: StopRequest }
  | { type: "signal"; signal: "warning" | "term" }
  /** The foreground command that the run belongs to was killed. */
  | { type: "orphaned" }
  /** Another process has made the next attempt. */
  | { type: "superseded" }
  | { type: "prepared"; obstacle?: { cause: "exited" | "cancelled" | "lost"; message: string } }
  | { type: "worker-exited"; exit: WorkerExit }
  /** `code` and `message` are about the program that started the workers, and count only if some of them never reported. */
  | { type: "workers-gone"; allReported: boolean; code?: number; message?: string }
  | { type: "gathered"; evidence: AttemptFacts }
  | { type: "asked"; view?: SchedulerView }
  | { type: "judged"; outcome: Outcome }
  | { type: "recorded"; failure?: string }
  | { type: "opened"; failure?: string };

/**
 * `warn` passes on the time limit's warning, and `stop` asks the workers to save and end. `terminate` sends TERM to all
 * their processes, and `dump` has them print their stacks. `abandon` gives up on workers that survived `kill`.
 */
export type WorkerSignal = "warn" | "stop" | "terminate" | "dump" | "kill" | "abandon";

/** All that the supervisor can do. */
export type Action =
  | { type: "prepare" }
  | { type: "start"; restarts: number }
  | { type: "signal"; signal: WorkerSignal }
  | { type: "note-stop"; request: StopRequest }
  | { type: "gather" }
  | { type: "ask" }
  | { type: "judge"; ending: Ending }
  /** Without `replace`, a record that another process has written stands. */
  | { type: "record"; ending: Ending; replace: boolean }
  | { type: "open" }
  /**
   * `revive` also brings back a job that the scheduler is ending. An attempt that `leavesNoTrace` may look untried to the
   * next allocation, and then counts against no limit. Its answer is an `asked` observation.
   */
  | { type: "requeue"; revive: boolean; exclude: string[]; leavesNoTrace?: boolean }
  /** Ends the supervisor, which releases the allocation. `withdraw` takes a requeued job out of the queue first. */
  | { type: "finish"; code: number; withdraw: boolean };
