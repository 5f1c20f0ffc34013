import { closeSync } from "node:fs";
import type { Socket } from "node:net";
import type { Readable } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import { workerCommands } from "./commands.ts";
import type { ExecJob, NodeAssignment } from "./job.ts";
import type { Logs } from "./logs.ts";
import { Workers } from "./workers.ts";

const TICK_MILLISECONDS = 50;
const STRAY_PIPE_TICKS = 20;

/** Starts this node's workers. `drained` settles once they have ended and all their output has been shown. */
export function startAttempt(
  job: ExecJob,
  place: NodeAssignment,
  attempt: number,
  logs: Logs,
): { workers: Workers; drained: Promise<void> } {
  const commands = workerCommands(job, place, attempt).map((command, localRank) => ({
    ...command,
    env: { ...command.env, TORCHELASTIC_ERROR_FILE: logs.errorFile(attempt, localRank) },
    stdout: logs.open(attempt, localRank, "stdout"),
    stderr: logs.open(attempt, localRank, "stderr"),
  }));
  const workers = new Workers(commands, {
    outputs: ({ rank }) => commands[rank - place.firstRank] as (typeof commands)[number],
    stdin: "inherit",
    failureGraceSeconds: job.graceSeconds,
  });
  for (const output of commands.flatMap(({ stdout, stderr }) => [stdout, stderr])) {
    if (typeof output === "number") closeSync(output);
  }

  const pipes = workers.started.flatMap((worker) =>
    (["stdout", "stderr"] as const).flatMap((stream) => {
      const { rank, [stream]: source } = worker;
      return source ? [{ source, copied: logs.tee(source, attempt, rank - place.firstRank, rank, stream) }] : [];
    }),
  );
  return { workers, drained: workers.exited.then(() => drain(pipes)) };
}

/** A daemon that a worker left behind may hold a pipe open for ever, so the wait is limited. */
export async function drain(pipes: { source: Readable; copied: Promise<void> }[]): Promise<void> {
  const copied = Promise.all(pipes.map((pipe) => pipe.copied)).then(() => true);
  for (let ticks = 0; ticks < STRAY_PIPE_TICKS; ) {
    if (await Promise.race([copied, sleep(TICK_MILLISECONDS, false, { ref: false })])) break;
    // Time that is spent waiting for a slow disk or reader does not count.
    if (!pipes.some(({ source }) => source.isPaused() && !source.closed)) ticks++;
  }
  for (const { source } of pipes) (source as Socket).unref();
}
