import { shellQuote } from "../../src/base/shell.ts";
import type { Part } from "../remote/ssh/parts.ts";
import type { Script } from "../remote/survey.ts";
import type { Options } from "./options.ts";

/** How a cluster's Slurm is set up, as far as a user may see. A list that could not be read is empty. */
export interface Site {
  /** The values of `scontrol show config`, by name. */
  config: Record<string, string>;
  /** The fields of `scontrol show partition`. */
  partitions: Record<string, string>[];
  nodeGroups: NodeGroup[];
  qos: Qos[];
  /** This user's associations in Slurm's accounting database. */
  associations: Association[];
  /** The options that sbatch takes from the environment, unless a job gives its own. */
  defaults: Options;
}

/** Nodes of one partition that are alike. */
export interface NodeGroup {
  partition: string;
  inService: number;
  cpus: number;
  megabytes: number;
  gres: string;
}

export interface Qos {
  name: string;
  flags: string;
  maxWall: string;
}

export interface Association {
  account: string;
  partition: string;
  maxWall: string;
  /** The QOS that a job gets when it names none. */
  usualQos: string;
}

const OPTION_VARIABLES = {
  partition: "PARTITION",
  account: "ACCOUNT",
  qos: "QOS",
  time: "TIMELIMIT",
  gres: "GRES",
  gpus: "GPUS",
  "gpus-per-node": "GPUS_PER_NODE",
  "gpus-per-task": "GPUS_PER_TASK",
  "cpus-per-gpu": "CPUS_PER_GPU",
  mem: "MEM_PER_NODE",
  "mem-per-cpu": "MEM_PER_CPU",
  "mem-per-gpu": "MEM_PER_GPU",
  exclusive: "EXCLUSIVE",
};

/** Lines of bash that define `on_cluster`, which runs a command against the cluster that these requests go to. */
function choiceOfCluster(requests: readonly Options[]): string[] {
  const named = [...new Set(requests.map(({ clusters, cluster }) => clusters || cluster || ""))].join();
  return [
    `clusters=${named ? shellQuote(named) : "${SBATCH_CLUSTERS:-$SLURM_CLUSTERS}"}`,
    'on_cluster() { [[ $clusters ]] || { "$@"; return; }; SLURM_CLUSTERS=$clusters "$@"; }',
    "has_choice() { [[ $clusters == *,* || $clusters == all ]]; }",
  ];
}

/** Scripts that ask for the limits of that cluster. If Slurm has a choice of clusters, they ask nothing. */
export function siteQuestions(requests: readonly Options[], jobs: number): Script[] {
  const questions = [
    "send_result partitions on_cluster scontrol --oneliner --all show partition",
    "send_result nodes on_cluster sinfo --noheader --all --exact --format='%R|%A|%c|%m|%G'",
    "send_result qos timeout 10 sacctmgr -nP show qos format=name,flags,maxwall",
    'send_result associations timeout 10 sacctmgr -nP show associations user="$(id -un)" format=cluster,account,partition,maxwall,defaultqos,qos',
  ];
  // Without --user, the controller would send every job that it has.
  const ownJobs = `send_text jobs "$(unset "\${!SQUEUE_@}"; on_cluster squeue --noheader --array --states=all --user="$(id -un)" --format=%A | wc -l)"`;
  return [...questions, ...(jobs > 1 ? [ownJobs] : [])].map((line) => [
    ...choiceOfCluster(requests),
    `has_choice || ${line}`,
  ]);
}

/** A script that asks for Slurm's config, which it leaves in `$config`, and for sbatch's defaults. */
export function configQuestions(requests: readonly Options[]): Script {
  return [
    ...choiceOfCluster(requests),
    "if has_choice; then config=$(env -u SLURM_CLUSTERS scontrol show config 2>&1)",
    "else config=$(on_cluster scontrol show config 2>&1)",
    'fi; send_text "config $?" "$config"',
    ...Object.entries(OPTION_VARIABLES).map(
      ([option, name]) => `[[ ! \${SBATCH_${name}+set} ]] || send_text "default ${option}" "$SBATCH_${name}"`,
    ),
  ];
}

export function readSite(parts: readonly Part[]): Site {
  const text = (kind: string): string =>
    `${parts.find(({ label }) => label[0] === kind && label[1] === "0")?.data ?? ""}`;
  const rows = (kind: string): string[][] => (text(kind).match(/^.*\|.*$/gm) ?? []).map((row) => row.split("|"));
  const config = fields(text("config"), /^(\w+) *= (.*)$/gm);
  const defaults = parts.filter(({ label }) => label[0] === "default");
  return {
    config,
    partitions: (text("partitions").match(/^PartitionName=.*/gm) ?? []).map((line) => fields(line, /(\w+)=(\S*)/g)),
    nodeGroups: rows("nodes").map(([partition = "", counts = "", cpus = "", megabytes = "", gres = ""]) => ({
      partition,
      inService: counts.split("/").reduce((sum, count) => sum + Number(count), 0),
      cpus: Number.parseInt(cpus, 10),
      megabytes: Number.parseInt(megabytes, 10),
      gres,
    })),
    qos: rows("qos").map(([name = "", flags = "", maxWall = ""]) => ({ name, flags, maxWall })),
    associations: rows("associations")
      .filter(([cluster]) => cluster === config.ClusterName?.toLowerCase())
      .map(([, account = "", partition = "", maxWall = "", defaultQos, allowed = ""]) => ({
        ...{ account, partition, maxWall },
        usualQos: defaultQos || (/^[^,]+$/.test(allowed) ? allowed : "normal"),
      })),
    defaults: Object.fromEntries(defaults.map(({ label, data }) => [label[1], `${data}` || true])),
  };
}

function fields(text: string, pattern: RegExp): Record<string, string> {
  return Object.fromEntries([...text.matchAll(pattern)].map(([, name, value]) => [name, value]));
}
