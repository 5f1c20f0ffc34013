import type { Command } from "commander";
import { UsageError } from "../../base/errors.ts";
import { prefixLines } from "../../base/lines.ts";
import { follow, isLive } from "../../runs/judging/follow.ts";
import type { RunFolder } from "../../runs/store/folder.ts";
import { LogFollower } from "../../runs/store/log-follower.ts";
import { processCount } from "../../runs/store/log-tail.ts";
import { withPulledLogs } from "../../runs/store/purged.ts";
import { type RunSession, wholeNumber, withRunArgument, withRuns } from "../args/run-arguments.ts";
import { dialog, printError, relay } from "../views/terminal.ts";

interface Flags {
  follow?: boolean;
  rank?: number;
  attempt?: number;
  json?: boolean;
}

export function define(command: Command): void {
  withRunArgument(command)
    .option("-f, --follow", "keep printing new output until the run ends")
    .option("--rank <n>", "print only this rank's log, without a prefix on each line", wholeNumber(0))
    .option("--attempt <n>", "print the logs of this attempt, counted from 0", wholeNumber(0))
    .option("--json", "print one JSON object for each line")
    .action((name: string, flags: Flags) => withRuns(name, {}, (session) => printLogs(session, flags)));
}

async function printLogs(session: RunSession, flags: Flags): Promise<void> {
  const { runs, launcher, access } = session;
  // A requeue may have added attempts that the local folder has not heard of.
  await launcher.poll(runs);
  const readerGone = new AbortController();
  process.stdout.once("error", () => readerGone.abort());
  let hasOutput = false;
  const print = (bytes: Buffer): Promise<void> => {
    hasOutput ||= bytes.length > 0;
    return relay("stdout", bytes);
  };
  const followers = new Map(runs.map((run) => [run, followerOf(run, session, flags, readerGone.signal, print)]));
  if (!flags.follow) {
    for (const [run, follower] of followers) {
      await follower.catchUp(flags.attempt ?? run.latestAttempt(), true).catch(reportLoss);
    }
    if (!hasOutput && !flags.json && !process.exitCode) {
      dialog.notice("The logs are empty. `recipe status` says whether the program has started, and how it ended.");
    }
    return;
  }
  await follow(runs, launcher, {
    ...access,
    signal: readerGone.signal,
    async onStatus(run, { state, attempt }) {
      if (state !== "pending")
        await followers
          .get(run)
          ?.catchUp(flags.attempt ?? attempt, !isLive(state))
          .catch(reportLoss);
    },
  });
}

/** One point of a sweep whose logs are gone does not keep the others' from being printed. */
function reportLoss(error: unknown): void {
  if (!(error instanceof UsageError)) throw error;
  printError(error.message);
  process.exitCode = error.exitCode;
}

function followerOf(
  run: RunFolder,
  { launcher, sweep, pipeline }: RunSession,
  flags: Flags,
  signal: AbortSignal,
  print: (bytes: Buffer) => Promise<void>,
): LogFollower {
  const latest = run.latestAttempt();
  const { attempt = latest } = flags;
  if (attempt > latest) throw new UsageError(`${run.id} has no attempt ${attempt}: its latest is ${latest}.`);
  const count = processCount(run.plan(attempt));
  if ((flags.rank ?? 0) >= count)
    throw new UsageError(`${run.id} has no rank ${flags.rank}: its last is ${count - 1}.`);
  const showsRank = flags.rank === undefined && count > 1;
  const raw = !flags.json && !showsRank && sweep === undefined;
  const stage = pipeline?.stages.find(({ id }) => id === run.id)?.name;
  const format = (rank: number, bytes: Buffer): Buffer => {
    if (raw) return bytes;
    if (flags.json) return jsonLines(run.id, rank, bytes);
    const labels = [stage ?? (sweep !== undefined && run.id), showsRank && `rank ${rank}`].filter(Boolean);
    return prefixLines(`[${labels.join(" ")}] `, bytes);
  };
  const write = (rank: number, bytes: Buffer): Promise<void> => print(format(rank, bytes));
  const source = launcher.pull ? { home: async () => withPulledLogs(await launcher.home(run), run, dialog) } : launcher;
  return new LogFollower(run, source, attempt, { write, raw, signal }, flags.rank);
}

function jsonLines(id: string, rank: number, bytes: Buffer): Buffer {
  const lines = bytes.toString().split("\n").slice(0, -1);
  return Buffer.from(lines.map((line) => `${JSON.stringify({ id, rank, line })}\n`).join(""));
}
