// The campaign's own view of processes. It signals only descendants of what it has started.
import { readdirSync, readFileSync } from "node:fs";

const ROLES = {
  supervisor: /^\S*node .*dist\/(supervisor\.js|job\.mjs)/,
  command: /^\S*node .*dist\/recipe\.cjs/,
  reaper: /recipe-reaper/,
  "batch-shell": /^\S*bash \S*slurm_script/,
  srun: /^\S*srun /,
  "task-shell": /^\S*bash \S*task\.sh/,
  "pod-shell": /^\S*bash \S*\/jobs\/\S*\.sh /,
  worker: /^\S*python\S* .*recipe_worker/,
  sshd: /^sshd: tester/,
  controller: /^slurmctld/,
};

function read(pid, file) {
  try {
    return readFileSync(`/proc/${pid}/${file}`, "utf8");
  } catch {
    return "";
  }
}

function inspect(pid) {
  const stat = read(pid, "stat");
  const fields = stat.slice(stat.lastIndexOf(")") + 2).split(" ");
  return stat && fields[0] !== "Z" ? { pid, parent: Number(fields[1]), started: fields[19] } : undefined;
}

/** A process and its descendants, parents first. */
export function family(pid) {
  const pids = readdirSync("/proc").filter((name) => /^\d+$/.test(name));
  const everyone = pids.flatMap((name) => inspect(Number(name)) ?? []);
  const found = everyone.filter((each) => each.pid === pid);
  for (const member of found) found.push(...everyone.filter(({ parent }) => parent === member.pid));
  return found.map((member) => {
    const line = read(member.pid, "cmdline").replaceAll("\0", " ");
    return { ...member, role: Object.keys(ROLES).find((role) => ROLES[role].test(line)) };
  });
}

export const hasVariable = ({ pid }, assignment) => read(pid, "environ").split("\0").includes(assignment);

export const argumentsOf = ({ pid }) => read(pid, "cmdline").split("\0").slice(1, -1);

export const isAlive = ({ pid, started }) => inspect(pid)?.started === started;

/** Says whether the process was there to be signalled. */
export function signal(target, name) {
  try {
    return isAlive(target) && process.kill(target.pid, name);
  } catch (error) {
    if (error.code !== "ESRCH") throw error;
    return false;
  }
}
