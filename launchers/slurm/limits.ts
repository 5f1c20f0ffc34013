import { offer } from "../../src/base/suggest.ts";
import type { Answer } from "../remote/survey.ts";
import { type Options, slurmSeconds, slurmTime } from "./options.ts";
import type { Qos, Site } from "./site.ts";
import { DEFAULT_ARRAY_SIZE } from "./submission.ts";
import type { SlurmAnswers } from "./survey.ts";

type Partition = Site["partitions"][number];

export interface Verdict {
  /** Why Slurm would refuse the job, or take it and never run it. */
  problems: string[];
  warnings: string[];
}

/**
 * Judges a request by `trial`, which is what `sbatch --test-only` said. Our reading of the limits only explains a
 * refusal, and finds what the trial misses: a job past a limit is accepted, and then waits for ever.
 */
export function judgeRequest(given: Options, trial: Answer, site: Site): Verdict {
  const options = withDefaults(given, site);
  const partitions = partitionsOf(options, trial, site);
  const perPartition = partitions.map((partition) => limitsPassed(options, partition, site));
  // Of several partitions, one that fits is enough.
  const passed = perPartition.every((limits) => limits.length > 0) ? perPartition.flat() : [];
  const messages = passed.map(({ message }) => message);
  const mayWait = messages.map((text) => `warning: Slurm may take this job and never start it: ${text}`);

  if (trial.timedOut && !/retrying/.test(trial.text)) {
    const silence = "warning: sbatch --test-only did not answer in time, so the job is submitted without that check.";
    return { problems: [], warnings: [silence, ...mayWait] };
  }
  if (trial.ok) {
    const isCertain = !rewritesJobs(site) && passed.every(({ isCertain }) => isCertain);
    return isCertain ? { problems: messages, warnings: [] } : { problems: [], warnings: mayWait };
  }

  const names = site.partitions.flatMap(({ PartitionName }) => PartitionName ?? []);
  const unknown = namedPartitions(options).find((name) => !names.includes(name));
  if (unknown !== undefined && names.length > 0 && /invalid partition/i.test(trial.text)) {
    return { problems: [`There is no partition ${unknown}. ${offer(unknown, names)}`], warnings: [] };
  }
  // The trial also fails while nodes are down or drained, when a real job would just wait for them.
  const unavailable = /node configuration is not available|node not available/.test(trial.text);
  const inService = site.nodeGroups
    .filter(({ partition }) => partitions.some(({ PartitionName }) => PartitionName === partition))
    .reduce((sum, group) => sum + group.inService, 0);
  if (unavailable && partitions.length > 0 && passed.length === 0 && inService < Number(options.nodes)) {
    return { problems: [], warnings: [] };
  }
  const asked = ["nodes", "ntasks-per-node", "gpus-per-node", "gres", "cpus-per-task", "mem", "constraint"]
    .filter((name) => unavailable && options[name] !== undefined)
    .map((name) => ` --${name}=${options[name]}`);
  const refusal = `Slurm refuses the job${asked.join("")}: ${trial.text}`;
  return { problems: [...(rewritesJobs(site) && !options.partition ? [] : messages), refusal], warnings: [] };
}

/** A job's options as sbatch sees them. */
export function withDefaults(options: Options, { defaults }: Site): Options {
  const given = Object.entries(options).filter(([, value]) => value !== undefined && value !== false);
  return { ...defaults, ...Object.fromEntries(given) };
}

/** Where the job may run. The trial knows best, since a site's plugin may choose or replace the partition. */
export function partitionsOf(options: Options, trial: Answer, site: Site): Partition[] {
  const named = namedPartitions(options);
  const tried = / in partition (\S+)/.exec(trial.text)?.[1]?.split(",");
  const names = tried?.some((name) => !named.includes(name)) ? tried : named;
  return site.partitions.filter(({ PartitionName = "", Default }) =>
    names.length > 0 ? names.includes(PartitionName) : Default === "YES",
  );
}

function namedPartitions({ partition }: Options): string[] {
  return partition === undefined ? [] : String(partition).split(",");
}

/** Whether the site has a plugin that may change a job's time, QOS or memory as it is submitted. */
export function rewritesJobs({ config }: Site): boolean {
  return [config.JobSubmitPlugins, config.CliFilterPlugins].some((plugins) => plugins && plugins !== "(null)");
}

/**
 * The limits that the job exceeds. They are uncertain if its QOS is unknown, or another of the user's accounts lifts
 * them.
 */
function limitsPassed(options: Options, partition: Partition, site: Site): { message: string; isCertain: boolean }[] {
  const associations = site.associations.filter(
    ({ account, partition: only }) =>
      account === String(options.account ?? account).toLowerCase() && (!only || only === partition.PartitionName),
  );
  const cases = (associations.length > 0 ? associations : [{ maxWall: "", usualQos: "" }]).map((association) => {
    const qos = site.qos.find(({ name }) => name === String(options.qos ?? association.usualQos).toLowerCase());
    return { qos, messages: limitsUnder(qos, association.maxWall, options, partition, site) };
  });
  const hasAccounting = /slurmdbd/.test(site.config.AccountingStorageType ?? "");
  const isCertain = cases.every(({ qos, messages }) => messages.length > 0 && (qos || !hasAccounting));
  return [...new Set(cases.flatMap(({ messages }) => messages))].map((message) => ({ message, isCertain }));
}

/** The order of the limits is that of Slurm's "Resource Limits" page. */
function limitsUnder(qos: Qos | undefined, accountWall: string, options: Options, partition: Partition, site: Site) {
  const { PartitionName: name, MaxTime = "", MinNodes, MaxNodes, TotalNodes, State } = partition;
  const partitionQos = site.qos.find((known) => known.name === partition.QoS);
  const lifts = (flag: string): boolean => [qos, partitionQos].some((one) => one?.flags.includes(flag));
  const ranked = qos?.flags.includes("OverPartQOS") ? [qos, partitionQos] : [partitionQos, qos];
  const deciding = ranked.find((one) => one?.maxWall);

  const nodes = Number(options.nodes);
  // Slurm shortens a job that has `--time-min` until it fits, so that is the time to check.
  const seconds = slurmSeconds(String(options["time-min"] ?? options.time)) ?? 0;
  const timeLimit = (limit: string, of: string): string | false =>
    seconds > (slurmSeconds(limit) ?? seconds) &&
    `time is ${slurmTime(seconds)}, and ${of} allows at most ${limit}. Lower launcher.time (a job that runs out of time saves and is requeued), or choose another launcher.partition or launcher.qos.`;
  const most = Math.min(Number(TotalNodes), (!lifts("PartitionMaxNodes") && Number(MaxNodes)) || nodes);
  return [
    !lifts("PartitionTimeLimit") && timeLimit(MaxTime, `the partition ${name}`),
    /limits/.test(site.config.AccountingStorageEnforce ?? "") &&
      (deciding ? timeLimit(deciding.maxWall, `the QOS ${deciding.name}`) : timeLimit(accountWall, "your account")),
    nodes > most && `launcher.nodes is ${nodes}, and the partition ${name} allows at most ${most}.`,
    nodes < Number(MinNodes) &&
      !lifts("PartitionMinNodes") &&
      `launcher.nodes is ${nodes}, and the partition ${name} wants at least ${MinNodes}.`,
    (State === "INACTIVE" || State === "DRAIN") && `The partition ${name} takes no jobs: its state is ${State}.`,
  ].filter((problem) => problem !== false);
}

/** Every task of an array counts as a job. Other users' jobs count too, but only `sbatch --test-only` sees those. */
export function jobCountProblem(jobs: number, { site, ownJobCount }: SlurmAnswers): string | undefined {
  const most = Number(site.config.MaxJobCount ?? Number.POSITIVE_INFINITY);
  if (ownJobCount + jobs < most) return undefined;
  return `Too many jobs: Slurm already has ${ownJobCount} of yours, this launch adds ${jobs}, and the total must stay under its MaxJobCount of ${most}. Submit fewer, or wait.`;
}

/** The most tasks that one array may have. */
export function arraySize({ config }: Site): number {
  const size = Number(config.MaxArraySize ?? DEFAULT_ARRAY_SIZE);
  return Math.min(size, Number(/\bmax_array_tasks=(\d+)/.exec(config.SchedulerParameters ?? "")?.[1] ?? size));
}
