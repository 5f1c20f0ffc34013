import type { Launch } from "../runs/launcher.ts";
import type { Observation, SchedulerView, WorkerSignal } from "./protocol.ts";

export type Obstacle = Extract<Observation, { type: "prepared" }>["obstacle"];
export type KillCause = Extract<Observation, { type: "found" }>["killedBy"];
export type WorkerNews = Extract<Observation, { type: "worker-exited" | "workers-gone" }>;

/** How the supervisor starts and signals workers, and reaches the scheduler. Each launcher supplies one. */
export interface JobControl {
  /** Readies an attempt, and gives the reason if it must not start. An error that is thrown fails the attempt. */
  prepare(launch: Launch): Promise<Obstacle>;
  /** Starts the workers, and reports each one's exit and then that all are gone. */
  start(launch: Launch, restarts: number, report: (news: WorkerNews) => void): Promise<void>;
  signal(signal: WorkerSignal): void;
  /** What the user should know about the attempt that has ended. */
  remarks(): string[];
  /** Files that each further attempt of this job begins with, by name. */
  attemptFiles?: Record<string, string>;
  scheduler?: Scheduler;
}

export interface Scheduler {
  /** Undefined if the scheduler does not answer. */
  ask(): Promise<SchedulerView | undefined>;
  requeue(options: { revive: boolean; exclude: string[]; leavesNoTrace?: boolean }): Promise<void>;
  /** Why an earlier allocation was killed before it could record this attempt's end, if that is known. */
  explainKill(launch: Launch): KillCause;
  /** Takes a job that has been requeued out of the queue. */
  withdraw(): Promise<void>;
  /** Whether a program that exits 0 after the time limit's warning must have noticed that warning. */
  wasWarningNoticed(launch: Launch): boolean;
}
