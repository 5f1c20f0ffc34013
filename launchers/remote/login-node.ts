import { type Cluster, sshOf } from "../../schemas/cluster.ts";
import type { Dialog } from "../../src/base/dialog.ts";
import { shellPath, shellQuote } from "../../src/base/shell.ts";
import { PLAIN_SHELL, PLAIN_WORDS, quietly, setupIfSlurmNeedsIt } from "./setup-lines.ts";
import { Connection } from "./ssh/connection.ts";
import { type Part, SEND_PARTS, splitParts } from "./ssh/parts.ts";
import type { ScriptOptions } from "./ssh/script.ts";
import type { Route } from "./ssh/transport.ts";

export interface AskOptions extends ScriptOptions {
  /** The lines run the cluster's `setup` themselves, so it must not have run before them. */
  runsSetup?: boolean;
}

/** A cluster, and the way to a shell that sees its folder: a login node, an SSH box, or a pod. */
export class LoginNode<Settings extends Cluster = Cluster> {
  readonly connection: Connection;

  constructor(
    readonly name: string,
    readonly cluster: Settings,
    readonly dialog: Dialog,
    route?: Route,
  ) {
    this.connection = new Connection(name, route ?? sshOf(cluster), dialog);
  }

  /** Runs lines of bash as a login would, with Slurm's commands, `$recipe_dir` and the functions that send parts. */
  async ask(task: string, lines: readonly string[], options?: AskOptions): Promise<Part[]> {
    const { kind = "slurm", setup } = this.cluster;
    const script = [
      // The job's setup lines may need what the profile defines and does not export, such as conda's function.
      sshOf(this.cluster) ? quietly([setup.length > 0 ? "set -a" : "", LOAD_PROFILE, "set +a"]) : "",
      dirAssignment(this.cluster),
      options?.runsSetup || kind !== "slurm" ? "" : setupIfSlurmNeedsIt(this.cluster),
      PLAIN_SHELL,
      SEND_PARTS,
      // What a profile's exit trap prints must not join the answer.
      `(\n${lines.join("\n")}\n); recipe_code=$?; exec >/dev/null; exit $recipe_code`,
    ];
    return splitParts(await this.connection.output(task, script.join("\n"), options));
  }

  /** Like `ask`, but it skips the user's profile, which can take a login node seconds to load. */
  async askQuickly(task: string, lines: readonly string[]): Promise<Part[]> {
    const script = ["set +efuxC; shopt -u failglob", SEND_PARTS, dirAssignment(this.cluster), ...lines];
    return splitParts(await this.connection.output(task, script.join("\n")));
  }
}

export function dirAssignment({ dir }: Cluster): string {
  return `recipe_dir=${shellPath(dir.replace(/(?<=[^~])\/+$/, ""))}`;
}

/** Lines of bash that set the cluster's `env`. */
export function exportedEnv({ env = {} }: Cluster): string[] {
  return Object.entries(env).map(([name, value]) => `export ${shellQuote(`${name}=${value}`)}`);
}

/** SSH runs a command without the profile, which is where clusters set PATH and define `module`. */
const LOAD_PROFILE = `. /etc/profile
for file in ~/.bash_profile ~/.bash_login ~/.profile; do [[ -r $file ]] && { . "$file"; break; }; done`;

/** The cluster's `setup` lines. `onFailure` runs if one fails, but not for a failure within a file that one sources. */
export function setupLines({ setup }: Pick<Cluster, "setup">, onFailure: string): string[] {
  if (setup.length === 0) return [];
  // In bash 4, `((` and `[[` would overwrite $BASH_COMMAND.
  const trap = `trap '[ \${#BASH_SOURCE[@]} -gt $recipe_depth ] || ${onFailure}' ERR`;
  return [`recipe_depth=\${#BASH_SOURCE[@]}`, trap, ...setup, "trap - ERR", PLAIN_WORDS];
}

/** Like `setupLines`, but a failure calls the bash function `report` with the failed line as the user wrote it. */
export function checkedSetupLines(cluster: Cluster, report: string): string[] {
  const [first, ...rest] = setupLines(cluster, 'recipe_name_failure "$BASH_COMMAND" $LINENO');
  if (!first) return [];
  const written = cluster.setup.join("\n").split("\n");
  return [
    `recipe_written=(${written.map(shellQuote).join(" ")})`,
    // After a function such as `module`, $BASH_COMMAND is the last command inside it.
    "recipe_name_failure() {",
    "  local line=${recipe_written[$2 - recipe_start]-}",
    `  if [[ ! $line || $line == *"$1"* ]]; then ${report} "$1"; else ${report} "$line"; fi`,
    "}",
    // The offset is 2 because the trap occupies the line between this one and the user's first.
    `${first}; recipe_start=$((LINENO + 2))`,
    ...rest,
  ];
}
