import { relative, resolve } from "node:path";
import type { Command } from "commander";
import type { Task } from "../../../schemas/task.ts";
import { UsageError } from "../../base/errors.ts";
import { compile } from "../../compile/compile.ts";
import { escapeText } from "../../config/reference/late.ts";
import { defineRecipe } from "../../recipe/recipe.ts";
import { launchWithFlags } from "../args/launching.ts";
import { openSession } from "../args/run-arguments.ts";
import { dialog } from "../views/terminal.ts";
import type { ExecFlags } from "./flags.ts";

/** The cluster places the nodes, and the run folder holds the logs. */
const DECIDED_BY_THE_RUN = /^--(node-rank|master-|rdzv-|local-|role|log-|redirects|tee)/;

/** Launches the command line as a run whose recipe is only its task. */
export async function execOn(argv: string[], flags: ExecFlags, command: Command): Promise<void> {
  const session = await openSession();
  const { workspace } = session;
  const given = command.options.filter((option) => command.getOptionValue(option.attributeName()) !== undefined);
  const unused = given.map(({ long }) => long as string).filter((flag) => DECIDED_BY_THE_RUN.test(flag));
  if (unused.length > 0) {
    dialog.notice(
      `note: ${unused.join(", ")} will have no effect with --on, because the run has its own addresses and logs.`,
    );
  }
  if (!workspace.hasProjectRoot) {
    dialog.notice(
      "note: this folder is not a project, so only the Python script is sent to the cluster. Add a recipe.yaml to send the whole folder.",
    );
  }

  const { nnodes, nprocPerNode, maxRestarts, override = [] } = flags;
  const launcher = {
    nodes: nnodes,
    nproc_per_node: typeof nprocPerNode === "number" ? nprocPerNode : undefined,
    max_restarts: maxRestarts,
    grace: flags.grace ?? flags.shutdownTimeout,
  };
  const plan = compile(defineRecipe({ task: taskOf(argv, flags, workspace.dir), config: {}, launcher }), override, {
    name: "exec",
  });
  if (Object.keys(plan.config).length > 0)
    throw new UsageError("`recipe exec` has no config, so -o can set only launcher keys, as in -o launcher.time=4h.");
  if (typeof nprocPerNode !== "number" && (nprocPerNode === "cpu" || !plan.launcher.gpus_per_node)) {
    throw new UsageError(
      `--nproc-per-node is ${nprocPerNode}, but the cluster needs the count beforehand. Give a number, or gpu with -o launcher.gpus_per_node=N.`,
    );
  }

  const [run] = await launchWithFlags(session, { plans: [plan] }, flags);
  const exit = run?.exit(run.latestAttempt());
  if (process.exitCode === 1 && exit?.code) process.exitCode = exit.code;
}

function taskOf([first = "", ...rest]: string[], flags: ExecFlags, project: string): Task {
  const cwd = escapeText(relative(project, process.cwd())) || undefined;
  const args = rest.map(escapeText);
  // A path into the project means the job's copy of it. Any other is a path on the cluster.
  const isInProject = (path: string): boolean => !relative(project, path).startsWith("../");
  const path = resolve(first);
  if (!flags.python) {
    const program = first.startsWith("/") && isInProject(path) ? `./${relative(process.cwd(), path)}` : first;
    return { kind: "command", argv: [escapeText(program), ...args], cwd };
  }
  if (flags.module) return { kind: "python_script", module: first, args, config: "none", cwd };
  const script = escapeText(isInProject(path) ? relative(project, path) : first);
  return { kind: "python_script", script, args, config: "none", cwd };
}
