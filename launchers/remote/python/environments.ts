import type { Cluster } from "../../../schemas/cluster.ts";
import { digest } from "../../../src/base/digest.ts";
import { shellQuote } from "../../../src/base/shell.ts";
import { type Installed, readInstalled } from "../../../src/python/installed.ts";
import type { Launch } from "../../../src/runs/launcher.ts";
import { containerOf } from "../settings.ts";
import type { Part } from "../ssh/parts.ts";

/** An environment that `recipe setup --on` has built, as the cluster finds it now. */
export interface Environment {
  hash: string;
  path: string;
  state: "whole" | "absent" | "unfinished" | "damaged";
  /** How it is damaged. */
  damage: string;
}

/** The owner of the environment that is built from the trainer's own requirements. */
export const TRAINER = "trainer";

/** Names a project on a cluster, so that it finds its last environment when its files have changed. */
export const ownerOf = (project: string): string => digest(project).slice(0, 16);

export const pythonIn = ({ path }: Environment): string => `${path}/bin/python`;

/** The Python of the environment that a run was launched with, if it had one and still names no other. */
export function keptPython({ run, plan }: Launch, cluster: Cluster): string | undefined {
  const { python } = run.record.launcher;
  const isOverridden = plan.launcher.python ?? containerOf(plan.launcher, cluster);
  return typeof python === "string" && !isOverridden ? python : undefined;
}

/** Notes the environment's Python in the drafts of those new runs that name none, and returns their ids. */
export function giveEnvironment(
  launches: readonly Launch[],
  cluster: Cluster,
  python: string | undefined,
): Set<string> {
  const takes = ({ plan: { launcher }, attempt }: Launch): boolean =>
    attempt === 0 && !(launcher.python ?? cluster.python ?? containerOf(launcher, cluster));
  const runs = python ? launches.filter(takes).map(({ run }) => run) : [];
  for (const { record } of runs) record.launcher.python = python;
  return new Set(runs.map(({ id }) => id));
}

/** The cluster's settings as they apply to this run. */
export function withKeptPython<Settings extends Cluster>(launch: Launch, cluster: Settings): Settings {
  const python = keptPython(launch, cluster);
  return python ? { ...cluster, python } : cluster;
}

/** A line of bash for `readEnvironment` and `readProbe`. `words` are the arguments for the environment's Python. */
export function environmentQuestion(label: string, owner: string, hash: string, words: string): string {
  return `send_environment ${[label, owner, hash].map(shellQuote).join(" ")} ${words}`;
}

export function readEnvironment(parts: readonly Part[], label: string): Environment {
  const part = parts.find((part) => part.label[0] === "environment" && part.label[1] === label);
  const [, state = "absent", damage = "", path = ""] = /^(\w+) ?(.*)\n(.*)$/.exec(`${part?.data}`) ?? [];
  return { hash: part?.label[2] ?? "", path, state: state as Environment["state"], damage };
}

/** The packages that a Python has installed, or its error output if it could not list them. */
export function readProbe(parts: readonly Part[], label: string): Installed | string {
  const text = `${parts.find((part) => part.label[0] === "python" && part.label[1] === label)?.data ?? ""}`;
  return readInstalled(text) ?? text.replace(/^bash: line \d+: /, "");
}
