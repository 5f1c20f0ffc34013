import { formatBytes } from "../../../src/base/units.ts";
import { counted } from "../../../src/base/wording.ts";
import type { Finding } from "../../../src/runs/launcher.ts";
import type { Evidence, RankEvidence } from "./evidence.ts";

/** What the trial asked for. */
export interface Trial {
  /** The cluster's name. */
  name: string;
  dir: string;
  /** Such as `SIGUSR1`. */
  signal: string;
  wantsGpus: boolean;
}

const TOPICS = ["shared folder", "node python", "gpu", "all-reduce", "warning", "requeue"] as const;
type Topic = (typeof TOPICS)[number];

const fine = (name: Topic, message: string): Finding => ({ name, ok: true, message });
const problem = (name: Topic | "job", message: string): Finding => ({ name, ok: false, message });

/** What the evidence of a trial that has started says about the cluster. */
export function trialFindings(trial: Trial, evidence: Evidence): Finding[] {
  const hasBegun = evidence.ranks.every(({ peers }) => peers?.unseen.length === 0);
  const findings = hasBegun
    ? [sharedFolder, python, gpus, allReduce, warning, requeue].flatMap((judge) => judge(trial, evidence))
    : [whyNotBegun(trial, evidence)];
  const untested = TOPICS.filter((topic) => !findings.some(({ name }) => name === topic));
  if (untested.length === 0) return findings;
  if (findings.every(({ ok }) => ok)) findings.push(endedEarly(trial, evidence));
  const message = `${untested.join(", ")}. Fix the problems above, and run the trial again.`;
  return [...findings, { name: "not tested", ok: false, message }];
}

function whyNotBegun(trial: Trial, evidence: Evidence): Finding {
  const { name, dir } = trial;
  const { slurmLog, exit, ranks, status } = evidence;
  const unshared = (what: string): Finding =>
    problem(
      "shared folder",
      `${what}. Set \`dir\` for ${name} in recipe.yaml to a folder that every node mounts and may write to.`,
    );
  if (slurmLog === undefined && status.state !== "cancelled") {
    return unshared(
      `The job could not open its log in ${dir}, so its first node probably lacks that folder (${status.message})`,
    );
  }
  // A node without the folder cannot read the script of its task, and one that cannot write there cannot leave a log.
  const complaint = /^.*(task\.sh|\/logs\/rank-\d+\.log): (No such file|Permission denied|Read-only file).*$/m.exec(
    slurmLog ?? "",
  );
  // The other nodes' tasks are killed, which gives them other codes.
  const complainer = /^srun: error: (\S+): tasks? \S+ Exited with exit code (1|126|127)$/m.exec(slurmLog ?? "")?.[1];
  if (complaint) return unshared(`${complainer ?? "A node"} cannot use ${dir} (${complaint[2]})`);

  const failed = ranks.find(({ rank }) => rank === exit?.rank);
  if (failed && !failed.start) {
    const said = lastLine(failed.log).replace(/^.*task\.sh: line \d+: /, "") || `exit code ${exit?.code}`;
    return problem(
      "node python",
      `Python does not start on ${exit?.node ?? "a node"}: ${said}. Set \`python\`, \`setup\` or \`container\` for ${name} in recipe.yaml so that every node has it, or run \`recipe setup --on ${name}\` and leave \`python\` out.`,
    );
  }
  const blind = ranks.find(({ peers }) => peers?.unseen.length);
  if (!blind) return endedEarly(trial, evidence);
  return unshared(
    `${placeOf(blind)} never saw the file that rank ${blind.peers?.unseen.join(", ")} should have written in ${dir}`,
  );
}

function endedEarly({ name }: Trial, { status }: Evidence): Finding {
  return problem(
    "job",
    `The trial did not run to its end: ${status.message}\nLook at \`setup\`, \`srun\`, \`mem\` and \`container\` for ${name} in recipe.yaml. If it was only slow, add -o launcher.time=15m.`,
  );
}

function sharedFolder({ dir }: Trial, { ranks }: Evidence): Finding[] {
  return [fine("shared folder", `${nodesOf(ranks)} can write to ${dir}, and each rank sees the others' files`)];
}

function python({ name }: Trial, { ranks }: Evidence): Finding[] {
  const advice = `Run \`recipe setup --on ${name}\` with torch among the project's dependencies, or set \`python\` or \`setup\` for ${name} in recipe.yaml.`;
  const lacking = ranks.filter(({ torch }) => !torch?.version);
  const [first] = lacking;
  if (first) {
    const reason = first.torch?.error ?? first.crash?.error;
    if (!reason) return [];
    return [
      problem(
        "node python",
        `${first.start?.python} cannot import PyTorch on ${nodesOf(lacking)} (${reason}). ${advice}`,
      ),
    ];
  }
  const describe = ({ start, torch }: RankEvidence): string =>
    `${start?.python} is ${start?.version}, with PyTorch ${torch?.version}`;
  const kinds = [...new Set(ranks.map(describe))].map(
    (kind) => `${kind}, on ${nodesOf(ranks.filter((rank) => describe(rank) === kind))}`,
  );
  return [
    kinds.length > 1
      ? problem("node python", `The nodes differ: ${kinds.join("; ")}. ${advice}`)
      : fine("node python", kinds.join()),
  ];
}

function gpus({ name, wantsGpus }: Trial, { ranks }: Evidence): Finding[] {
  if (!wantsGpus && !ranks.some(({ gpu }) => gpu?.uuid)) {
    return [
      fine("gpu", "none was asked for. To try GPUs, add -o launcher.partition=NAME or -o launcher.gpus_per_node=N"),
    ];
  }
  const software = `Set \`python\` or \`setup\` for ${name} in recipe.yaml to a PyTorch and a CUDA that suit the node's driver.`;
  const request = `Look at the GPU options under \`sbatch\` and \`srun\`, and at CUDA_VISIBLE_DEVICES in \`env\` and \`setup\`, for ${name} in recipe.yaml.`;
  return ranks.flatMap((evidence) => {
    const { gpu, torch, crash, rank } = evidence;
    const place = placeOf(evidence);
    const failure = gpu ? gpu.error : torch?.version && crash?.error;
    if (failure) return problem("gpu", `${place} cannot use its GPU (${failure}). ${software}`);
    if (!gpu) return [];
    if (!gpu.uuid && !torch?.cuda)
      return problem("gpu", `${place} has PyTorch ${torch?.version}, which was built without CUDA. ${software}`);
    if (!gpu.uuid) {
      const seen = `PyTorch sees ${counted(gpu.count ?? 0, "GPU")}, and CUDA_VISIBLE_DEVICES is ${gpu.visible || "empty"}`;
      return problem("gpu", `${place} has no GPU: ${seen}. ${gpu.visible && !gpu.count ? software : request}`);
    }
    const sharer = ranks.find((other) => other.rank < rank && other.gpu?.uuid === gpu.uuid);
    if (sharer) return problem("gpu", `${place} has the same GPU as rank ${sharer.rank}. ${request}`);
    return fine("gpu", `${place}: ${gpu.name}, ${formatBytes(gpu.bytes ?? 0)}`);
  });
}

function allReduce({ name }: Trial, { ranks }: Evidence): Finding[] {
  const { meeting } = ranks[0] as RankEvidence;
  if (!meeting) return [];
  const failed = ranks.find(({ reduce }) => reduce?.error) ?? ranks.find(({ reduce }) => !reduce);
  if (failed) {
    const reason = failed.reduce?.error ?? failed.crash?.error ?? "it was still running when the job ended";
    const variables =
      meeting.backend === "nccl" ? "NCCL_SOCKET_IFNAME (NCCL_DEBUG=INFO says more)" : "GLOO_SOCKET_IFNAME";
    return [
      problem(
        "all-reduce",
        `It failed for ${placeOf(failed)}, with ${meeting.backend} and rank 0 at ${failed.meeting?.address ?? meeting.address} (${reason}). Under \`env\` for ${name} in recipe.yaml, set ${variables} to the network interface that joins the nodes, and do not set MASTER_ADDR.`,
      ),
    ];
  }
  if (ranks.length === 1)
    return [fine("all-reduce", `${meeting.backend} works, and with one rank there is no bandwidth to measure`)];
  const bytes = ranks[0]?.reduce?.bytes ?? 0;
  const seconds = Math.max(...ranks.map(({ reduce }) => reduce?.seconds ?? 0));
  // In a ring, each rank sends this share of the buffer, so the figure can be compared with a link's speed.
  const bandwidth = ((bytes / seconds) * 2 * (ranks.length - 1)) / ranks.length;
  const what = `${formatBytes(bytes)} among ${ranks.length} ranks with ${meeting.backend}`;
  return [
    fine("all-reduce", `${what}: the sum is right, and the bus bandwidth is ${(bandwidth / 1e9).toPrecision(3)} GB/s`),
  ];
}

function warning({ name, signal }: Trial, { ranks }: Evidence): Finding[] {
  const deaf = ranks.find(({ warning }) => warning?.signal === null);
  if (deaf) {
    return [
      problem(
        "warning",
        `${placeOf(deaf)} did not get ${signal}, so a run would not save before its time limit. Set \`signal\` for ${name} in recipe.yaml to another of USR1, USR2 and TERM. If \`python\` or \`container\` is a wrapper script, it must start Python with \`exec\`.`,
      ),
    ];
  }
  const isWarned = ranks.every(({ warning }) => warning?.signal === signal);
  return isWarned ? [fine("warning", `Slurm's ${signal} reached every rank before the time limit`)] : [];
}

function requeue({ name, signal }: Trial, { ranks, status }: Evidence): Finding[] {
  if (!ranks.every(({ warning }) => warning?.signal === signal)) return [];
  if (ranks.every(({ restart }) => restart))
    return [fine("requeue", "the job was requeued, and every rank started again")];
  if (status.state === "pending" && !/held|hold/i.test(status.message)) {
    // Until Slurm has been asked, only the job itself has said that it would be requeued.
    if (!status.message.includes("was requeued")) {
      return [problem("requeue", "Slurm had not confirmed the requeue when the wait ran out. Raise --wait.")];
    }
    return [
      fine("requeue", `Slurm put the job back in the queue. Its second start was not waited for (${status.message})`),
    ];
  }
  return [
    problem(
      "requeue",
      `The job saved and stopped, and did not start again: ${status.message}. For ${name} in recipe.yaml, remove \`no-requeue\` from \`sbatch\`, keep \`max_requeues\` above 0, or choose a \`partition\` or \`qos\` that allows requeues. Where the site forbids them, continue runs with \`recipe resume\`.`,
    ),
  ];
}

const placeOf = ({ rank, start }: RankEvidence): string => `rank ${rank} on ${start?.node}`;
const nodesOf = (ranks: readonly RankEvidence[]): string =>
  [...new Set(ranks.map(({ start }) => start?.node))].join(" and ");
const lastLine = (text = ""): string => text.trim().split("\n").at(-1) ?? "";
