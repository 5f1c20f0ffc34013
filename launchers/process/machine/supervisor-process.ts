import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync, openSync, renameSync, rmSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import type { Readable, Writable } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import type { StopRequest } from "../../../schemas/run.ts";
import type { Dialog } from "../../../src/base/dialog.ts";
import { unlessDiskFails } from "../../../src/base/disk-failure.ts";
import { packageDir } from "../../../src/base/install-paths.ts";
import { readRange } from "../../../src/base/local-host.ts";
import { identify } from "../../../src/base/process-identity.ts";
import type { Launch } from "../../../src/runs/launcher.ts";
import { SUPERVISOR_NODE_OPTIONS } from "../node-options.ts";
import { readQueue } from "../queue/entries.ts";
import type { Batch, BatchRequest } from "./batch.ts";

const RELAY_BYTES = 1 << 16;
const JOINING_MILLISECONDS = 30_000;

type Attempt = Pick<Launch, "run" | "attempt">;
/** A bundle in dist/, with its own arguments. */
type Program = readonly [string, ...string[]];

/** A supervisor that has yet to be given its request. It exits if its input ends first. */
export interface IdleSupervisor {
  child: ChildProcess;
  input: Writable;
  done: Promise<unknown>;
  logFile: string;
}

/** A supervisor in a process of its own, as the command that started it sees it. */
export interface SupervisorProcess {
  done: Promise<unknown>;
  stop(request: StopRequest): void;
  /** Shows what it has printed since the last call, such as a callback's own output. */
  relay(dialog: Dialog): void;
}

/**
 * Hands the attempts to a supervisor in a session of its own, which neither a blocked terminal nor Ctrl-Z can hold up.
 * It reads the request on its standard input. In the foreground, further lines stop the runs, and the input's end kills them.
 */
export async function spawnSupervisor(
  launches: readonly Attempt[],
  request: BatchRequest,
  program: Program,
  spare?: IdleSupervisor,
): Promise<SupervisorProcess> {
  const [first] = launches as [Attempt];
  const logFile = first.run.attemptPath(first.attempt, "launcher.log");
  const { child, input, done } = spare && takeOver(spare, logFile) ? spare : await spawnIdle(logFile, program);
  try {
    const owner = { ...identify(child.pid as number), foreground: request.foreground };
    for (const { run, attempt } of launches) run.setOwner(attempt, owner);
  } catch (error) {
    child.kill();
    throw error;
  }
  await new Promise((resolve) => input.write(`${JSON.stringify(request)}\n`, resolve));
  if (!request.foreground) {
    input.end();
    await joinedQueue(first, request, child);
    child.unref();
  }

  let offset = 0;
  return {
    done,
    stop: (stop) => input.write(`${JSON.stringify(stop)}\n`),
    relay(dialog) {
      const bytes = readRange({ path: logFile, offset, length: RELAY_BYTES }) ?? Buffer.alloc(0);
      const end = bytes.length === RELAY_BYTES ? bytes.length : bytes.lastIndexOf("\n") + 1;
      offset += end;
      if (end > 0) dialog.notice(bytes.toString("utf8", 0, end).replace(/\n$/, ""));
    },
  };
}

export async function spawnIdle(logFile: string, [bundle, ...words]: Program): Promise<IdleSupervisor> {
  const log = openSync(logFile, "a");
  const args = [...SUPERVISOR_NODE_OPTIONS, join(packageDir(), "dist", bundle), ...words];
  const child = spawn(process.execPath, args, { stdio: ["pipe", log, log], detached: true });
  closeSync(log);
  const done = new Promise((resolve) => child.once("exit", resolve));
  await once(child, "spawn");
  // A supervisor that has ended needs no more requests.
  return { child, input: (child.stdin as Writable).on("error", () => {}), done, logFile };
}

export function dismiss({ input, logFile }: IdleSupervisor): void {
  input.end();
  rmSync(logFile, { force: true });
}

/** Moves its open log to the run that it is to supervise. False if it has died, or its log has been cleaned away. */
function takeOver(spare: IdleSupervisor, logFile: string): boolean {
  const isIdle = (spare.child.exitCode ?? spare.child.signalCode) === null;
  if (isIdle && unlessDiskFails(() => renameSync(spare.logFile, logFile) ?? true)) return true;
  dismiss(spare);
  return false;
}

/** Waits until the launch has its place in the queue, so that one that follows this command also comes after it. */
async function joinedQueue({ run, attempt }: Attempt, request: BatchRequest, child: ChildProcess): Promise<void> {
  const [first] = request.launches;
  if (!first?.need.isShared || first.need.count === 0 || [...request.after, ...first.after].length > 0) return;
  const hasJoined = (): boolean =>
    run.hasMarker(attempt, "begun") || readQueue().some(({ supervisor }) => supervisor.pid === child.pid);
  const deadline = performance.now() + JOINING_MILLISECONDS;
  while ((child.exitCode ?? child.signalCode) === null && !hasJoined() && performance.now() < deadline) await sleep(20);
}

/** The other end of `spawnSupervisor`. It resolves when all the runs have ended, or have been left. */
export async function serveBatch<Request extends BatchRequest>(
  input: Readable,
  begin: (request: Request) => Batch,
  onTerm: "stop" | "leave",
): Promise<void> {
  const lines = createInterface({ input })[Symbol.asyncIterator]();
  const first = await lines.next();
  // The command was killed before it had handed anything over.
  if (first.done) return;
  const request: Request = JSON.parse(first.value);
  const batch = begin(request);
  const left = new Promise((resolve) =>
    process.on("SIGTERM", () =>
      onTerm === "leave" ? resolve(batch.leave()) : batch.stop({ reason: "interrupted", message: "", force: false }),
    ),
  );
  // Left alone, the pipe would keep Node from noticing a callback whose promise never settles.
  (input as { unref?(): void }).unref?.();
  const obey = async (): Promise<void> => {
    for await (const line of lines) batch.stop(JSON.parse(line));
  };
  const onEnd = (): void => void (request.foreground && batch.announce({ type: "orphaned" }));
  obey().then(onEnd, onEnd);
  await Promise.race([batch.done, left]);
}
