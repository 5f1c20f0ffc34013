import { offer } from "../../src/base/suggest.ts";
import { type Options, slurmSeconds, slurmTime } from "./options.ts";
import { DEFAULT_ARRAY_SIZE } from "./submission.ts";
import type { Answer, Answers } from "./survey.ts";

/** Why Slurm would refuse a request, or take it and never run it. `trial` is what `sbatch --test-only` said. */
export function requestProblems(options: Options, trial: Answer | undefined, survey: Answers): string[] {
  const partitions = survey.partitions.text.split("\n").map(fieldsOf);
  const names = partitions.flatMap(({ PartitionName }) => PartitionName ?? []);
  const wanted = options.partition ?? survey.variables.SBATCH_PARTITION;
  const named = wanted === undefined ? undefined : String(wanted).split(",");
  const unknown = named?.find((name) => !names.includes(name));
  if (unknown !== undefined) return [`There is no partition ${unknown}. ${offer(unknown, names)}`];

  const chosen = partitions.filter(
    ({ PartitionName = "", Default }) => named?.includes(PartitionName) ?? Default === "YES",
  );
  const problems = chosen.map((partition) => partitionProblems(options, partition, survey));
  // Of several partitions, one that fits is enough.
  if (problems.length > 0 && problems.every((list) => list.length > 0)) return problems.flat();
  if (!trial || trial.ok) return [];

  // The trial also fails while nodes are down or drained, when a real job would just wait for them.
  const inService = [...survey.nodesInService.text.matchAll(/^(\S+) (\d+)\/(\d+)$/gm)]
    .filter(([, name]) => chosen.some(({ PartitionName }) => PartitionName === name))
    .reduce((sum, [, , allocated, idle]) => sum + Number(allocated) + Number(idle), 0);
  const unavailable = /node configuration is not available|node not available/.test(trial.text);
  if (unavailable && inService < Number(options.nodes)) return [];
  const asked = ["nodes", "ntasks-per-node", "gpus-per-node", "gres", "cpus-per-task", "mem", "constraint"]
    .filter((name) => unavailable && options[name] !== undefined)
    .map((name) => ` --${name}=${options[name]}`);
  return [`Slurm refuses the job${asked.join("")}: ${trial.text || "sbatch did not answer"}`];
}

function partitionProblems(options: Options, partition: Record<string, string>, survey: Answers): string[] {
  const { PartitionName: name, MaxTime = "", MinNodes, MaxNodes, TotalNodes, State } = partition;
  const qosRow = survey.qos.text.split("\n").find((row) => row.startsWith(`${options.qos}|`));
  const [, flags = "", maxWall = ""] = qosRow?.split("|") ?? [];
  const enforced = /^AccountingStorageEnforce\s*=.*limits/m.test(survey.config.text);
  const nodes = Number(options.nodes);
  const seconds = slurmSeconds(String(options.time)) ?? 0;
  const timeLimit = (limit: string, of: string): string | false =>
    seconds > (slurmSeconds(limit) ?? seconds) &&
    `time is ${slurmTime(seconds)}, and ${of} allows at most ${limit}. Lower launcher.time: a job that runs out of time saves and is requeued.`;
  const most = Math.min(Number(TotalNodes), (!flags.includes("PartitionMaxNodes") && Number(MaxNodes)) || nodes);
  return [
    !flags.includes("PartitionTimeLimit") && timeLimit(MaxTime, `the partition ${name}`),
    enforced && timeLimit(maxWall, `the QOS ${options.qos}`),
    enforced && timeLimit(accountWall(options, survey), "your account"),
    nodes > most && `launcher.nodes is ${nodes}, and the partition ${name} allows at most ${most}.`,
    nodes < Number(MinNodes) &&
      !flags.includes("PartitionMinNodes") &&
      `launcher.nodes is ${nodes}, and the partition ${name} wants at least ${MinNodes}.`,
    (State === "INACTIVE" || State === "DRAIN") && `The partition ${name} takes no jobs: its state is ${State}.`,
  ].filter((problem) => problem !== false);
}

/** The time limit of the user's account, where that is certain: any QOS with a limit of its own may replace it. */
function accountWall({ account }: Options, { associations, qos }: Answers): string {
  const rows = associations.text.split("\n").map((row) => row.split("|"));
  const walls = new Set(rows.filter(([name]) => account === undefined || name === account).map(([, wall]) => wall));
  return walls.size === 1 && !/\|[\d:-]+$/m.test(qos.text) ? ([...walls][0] ?? "") : "";
}

/** Every task of an array counts as a job. */
export function jobCountProblem(jobs: number, survey: Answers): string | undefined {
  const most = configNumber(survey, /^MaxJobCount\s*= (\d+)/m) ?? Number.POSITIVE_INFINITY;
  if (survey.jobCount + jobs < most) return undefined;
  return `Too many jobs: Slurm holds ${survey.jobCount}, these are ${jobs} more, and it must stay under its MaxJobCount of ${most}. Submit fewer, or wait.`;
}

/** The most tasks that one array may have. */
export function arraySize(survey: Answers): number {
  const size = configNumber(survey, /^MaxArraySize\s*= (\d+)/m) ?? DEFAULT_ARRAY_SIZE;
  return Math.min(size, configNumber(survey, /\bmax_array_tasks=(\d+)/) ?? size);
}

function configNumber({ config }: Answers, pattern: RegExp): number | undefined {
  const text = pattern.exec(config.text)?.[1];
  return text === undefined ? undefined : Number(text);
}

function fieldsOf(line: string): Record<string, string> {
  return Object.fromEntries([...line.matchAll(/(?:^| )(\w+)=(\S*)/g)].map(([, name, value]) => [name, value]));
}
