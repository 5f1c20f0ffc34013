import { statSync } from "node:fs";
import { join, resolve } from "node:path";
import type { Command } from "commander";
import type { CheckResult, Status } from "../../../schemas/run.ts";
import { isSound } from "../../api/success.ts";
import { UsageError } from "../../base/errors.ts";
import { localHost } from "../../base/local-host.ts";
import { checkNemoFolder } from "../../callbacks/checkpoints/nemo.ts";
import { fetchStatuses, isLive } from "../../runs/judging/follow.ts";
import { checkReported } from "../../runs/resume/reported.ts";
import { runsAt } from "../../runs/store/find.ts";
import { checkpointsIn, listCheckpoints } from "../../training/checkpoints.ts";
import { checkChecksums } from "../../training/checksums.ts";
import { trainingOf } from "../../training/training-plan.ts";
import { wholeNumber, withRunArgument, withRuns, withTrustOption } from "../args/run-arguments.ts";
import { paint, statusJson, statusText } from "../views/status-view.ts";
import { print } from "../views/terminal.ts";

interface Flags {
  json?: boolean;
  trust?: boolean;
  steps?: number;
  interval?: number;
  topK?: number;
  worldSize?: number;
  writerThreads: number;
  commonPt: boolean;
}

export function define(command: Command): void {
  withTrustOption(withRunArgument(command))
    .option("--json", "print the verdicts as JSON")
    .optionsGroup("For a folder of NeMo-style checkpoints that is not a run folder:")
    .option("--steps <n>", "how many optimizer steps the training took", wholeNumber(1))
    .option("--interval <n>", "how many steps there were between validations", wholeNumber(1))
    .option("--top-k <n>", "how many checkpoints should have been kept besides the last (default: all)", wholeNumber(0))
    .option("--world-size <n>", "how many ranks saved the checkpoints", wholeNumber(1))
    .option("--writer-threads <n>", "how many shard files each rank wrote", wholeNumber(1), 2)
    .option("--no-common-pt", "do not expect a common.pt, which later versions of Megatron-Core leave out")
    .action((name: string, flags: Flags) => {
      const isFolder = statSync(name, { throwIfNoEntry: false })?.isDirectory();
      const foreign = flags.steps !== undefined || (isFolder && !runsAt(resolve(name)));
      if (foreign && !isFolder)
        throw new UsageError(
          `${name} is not a folder, and --steps applies only to a folder of checkpoints. To verify a run, leave --steps out.`,
        );
      return foreign ? verifyFolder(resolve(name), flags) : verifyRuns(name, flags);
    });
}

function verifyRuns(name: string, flags: Flags): Promise<void> {
  return withRuns(name, flags, async (session) => {
    const statuses = await fetchStatuses(session.runs, session.launcher, { ...session.access, replay: true });
    for (const [index, run] of session.runs.entries()) {
      const status = statuses[index] as Status;
      const isTrainer = trainingOf(run.plan()) !== undefined;
      // A program that is still running may be rewriting or removing a checkpoint just now.
      if (!isTrainer && isLive(status.state)) continue;
      const { host, dir } = await session.launcher.home(run);
      const verdict = isTrainer
        ? await checkChecksums(host, join(dir, "checkpoints"), await listCheckpoints(host, dir))
        : await checkReported(host, dir, run);
      if (verdict) statuses[index] = { ...status, checks: [...status.checks, verdict] };
    }
    print(flags.json ? statusJson(session, statuses) : statusText(session, statuses));
    process.exitCode = statuses.every(isSound) ? 0 : 1;
  });
}

async function verifyFolder(folder: string, flags: Flags): Promise<void> {
  const { steps, interval: every, worldSize, topK, writerThreads, commonPt } = flags;
  if (steps === undefined || every === undefined || worldSize === undefined) {
    throw new UsageError(
      `${folder} is not a run folder. To check it as a folder of checkpoints, give --steps, --interval and --world-size.`,
    );
  }
  const nested = join(folder, "checkpoints");
  const dir = statSync(nested, { throwIfNoEntry: false })?.isDirectory() ? nested : folder;
  const files = {
    list: localHost.list,
    read: async (path: string) => (await localHost.read([{ path }]))[0]?.toString(),
  };
  const { problems, summary } = await checkNemoFolder(files, dir, {
    steps,
    every,
    topK,
    worldSize,
    writerThreads,
    commonPt,
  });

  const result = problems.length === 0 ? "passed" : "failed";
  const message = problems.length === 0 ? summary : problems.join("\n");
  const checks: CheckResult[] = [{ name: "checkpointLayout", result, message }];
  const checksums = await checkChecksums(localHost, dir, await checkpointsIn(localHost, dir));
  if (checksums) checks.push(checksums);
  const lines = checks.map((check) => `${paint(check.result)}  ${check.name}  ${check.message}`);
  print(flags.json ? JSON.stringify({ dir, checks }, null, 2) : lines.join("\n"));
  process.exitCode = checks.every((check) => check.result === "passed") ? 0 : 1;
}
