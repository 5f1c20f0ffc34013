import { RecipeError } from "../../src/base/errors.ts";
import { signalExitCode, signalOf } from "../../src/base/signals.ts";
import { reservePort } from "../process/port.ts";
import { startAttempt } from "./attempt.ts";
import type { AttemptResult, ExecJob, Group, Terminal } from "./job.ts";
import { Logs } from "./logs.ts";
import { SignalRelay } from "./signals.ts";
import type { WorkersExit } from "./workers.ts";

/** Runs a job's workers on this node, with restarts. Returns the exit code, or throws a failure that carries it. */
export async function runJob(job: ExecJob, terminal: Terminal): Promise<number> {
  const logs = new Logs(job, terminal);
  const signals = new SignalRelay(job, terminal);
  const group = job.meeting ? (await import("./rendezvous.ts")).meet(job, job.meeting, terminal) : await alone(job);
  try {
    let failure: RecipeError | undefined;
    for (let attempt = 0; attempt <= job.maxRestarts; attempt++) {
      const place = await Promise.race([signals.stopped, group.begin()]);
      if (signals.stop) return signalExitCode(signals.stop);
      if (!place) break;
      if (failure) terminal.notice(`${failure.message}\nRestart ${attempt} of ${job.maxRestarts}.`);

      const { workers, drained } = startAttempt(job, place, attempt, logs);
      signals.workers = workers;
      const shared = group.outcome(workers.exited.then(({ code, rank }) => ({ code, rank, nodeRank: place.nodeRank })));
      const abort = (): void => workers.abort();
      shared.then(abort, abort);
      const [own] = await Promise.all([workers.exited, drained]);
      signals.workers = undefined;

      const outcome = await Promise.race([signals.stopped, shared]);
      if (!outcome) return codeAfterStop(own.code, signals.stop);
      if (outcome.code === 0) return 0;
      const isOurs = outcome.nodeRank === place.nodeRank;
      const evidence = isOurs ? logs.evidence(attempt, (own.rank ?? 0) - place.firstRank) : [];
      failure = new RecipeError([describe(outcome, isOurs ? own : undefined), ...evidence].join("\n  "), outcome.code);
      if (own.warned || own.message) break;
    }
    throw failure;
  } finally {
    group.leave();
    logs.close();
  }
}

/** The group of a job with one node. */
async function alone({ masterAddress, masterPort, ranksPerNode }: ExecJob): Promise<Group> {
  const { port, release } = masterPort === undefined ? await reservePort() : { port: masterPort, release() {} };
  return {
    begin: async () => ({ nodeRank: 0, firstRank: 0, worldSize: ranksPerNode, masterAddress, masterPort: port }),
    outcome: (own) => own,
    leave: release,
  };
}

/** A chain of commands must not go on after Ctrl-C, however well the workers took it. */
function codeAfterStop(code: number, signal: NodeJS.Signals | undefined): number {
  return signal === "SIGINT" && (code === 0 || code === signalExitCode("SIGKILL")) ? signalExitCode(signal) : code;
}

function describe({ code, rank, nodeRank }: AttemptResult, own: WorkersExit | undefined): string {
  if (own?.message) return own.message;
  const who = own ? `rank ${rank}` : `rank ${rank}, on node ${nodeRank},`;
  const signal = signalOf(code);
  return signal ? `${who} was killed by ${signal}` : `${who} exited with code ${code}`;
}
