import type { Command } from "commander";
import { UsageError } from "../../base/errors.ts";
import { follow, isLive } from "../../runs/judging/follow.ts";
import type { RunFolder } from "../../runs/store/folder.ts";
import { LogFollower } from "../../runs/store/log-follower.ts";
import { processCount } from "../../runs/store/log-tail.ts";
import { type RunSession, wholeNumber, withRunArgument, withRuns } from "../args/run-arguments.ts";
import { print } from "../views/terminal.ts";

interface Flags {
  follow?: boolean;
  rank?: number;
  attempt?: number;
  json?: boolean;
}

export function define(command: Command): void {
  withRunArgument(command)
    .option("-f, --follow", "go on until the run ends")
    .option("--rank <n>", "only this rank, without a prefix", wholeNumber(0))
    .option("--attempt <n>", "this attempt, counted from 0, in place of the latest", wholeNumber(0))
    .option("--json", "print one JSON object for each line")
    .action((name: string, flags: Flags) => withRuns(name, {}, (session) => printLogs(session, flags)));
}

async function printLogs(session: RunSession, flags: Flags): Promise<void> {
  const { runs, launcher, access } = session;
  // A requeue may have added attempts that the local folder has not heard of.
  await launcher.poll(runs);
  const followers = new Map(runs.map((run) => [run, followerOf(run, session, flags)]));
  if (!flags.follow) {
    for (const [run, follower] of followers) await follower.catchUp(flags.attempt ?? run.latestAttempt(), true);
    return;
  }
  const readerGone = new AbortController();
  process.stdout.once("error", () => readerGone.abort());
  await follow(runs, launcher, {
    ...access,
    signal: readerGone.signal,
    async onStatus(run, { state, attempt }) {
      if (state !== "pending") await followers.get(run)?.catchUp(flags.attempt ?? attempt, !isLive(state));
    },
  });
}

function followerOf(run: RunFolder, { launcher, sweep }: RunSession, flags: Flags): LogFollower {
  const latest = run.latestAttempt();
  const { attempt = latest } = flags;
  if (attempt > latest) throw new UsageError(`${run.id} has no attempt ${attempt}: its latest is ${latest}.`);
  const count = processCount(run.plan(attempt));
  if ((flags.rank ?? 0) >= count)
    throw new UsageError(`${run.id} has no rank ${flags.rank}: its last is ${count - 1}.`);
  const onLine = (rank: number, line: string): void => {
    const labels = [sweep !== undefined && run.id, flags.rank === undefined && count > 1 && `rank ${rank}`].filter(
      Boolean,
    );
    print(
      flags.json
        ? JSON.stringify({ id: run.id, rank, line })
        : labels.length > 0
          ? `[${labels.join(" ")}] ${line}`
          : line,
    );
  };
  return new LogFollower(run, launcher, attempt, onLine, flags.rank);
}
