import type { Command } from "commander";
import type { Plan } from "../../../schemas/plan.ts";
import type { Session } from "../../api/session.ts";
import { UsageError } from "../../base/errors.ts";
import { compile } from "../../compile/compile.ts";
import type { Recipe } from "../../recipe/types.ts";
import { launchWithFlags, type StartFlags } from "./launching.ts";
import { sharedHelp } from "./shared-help.ts";

export interface SideJobFlags extends Pick<StartFlags, "dryRun" | "skipPreflight" | "detach" | "json"> {
  on?: string;
}

/** The flags of a command that does its work on this machine, or with `--on` in a job. */
export function withSideJobOptions(command: Command, helpOfOn: string): Command {
  return command
    .option("--on <cluster>", helpOfOn)
    .option("--dry-run", `with --on, ${sharedHelp.dryRun}`)
    .option("--skip-preflight", `with --on, ${sharedHelp.skipPreflight}`)
    .option("--detach", `with --on, ${sharedHelp.detach}`)
    .option("--json", sharedHelp.json)
    .hook("preAction", () => {
      const { on, dryRun, skipPreflight, detach } = command.opts<SideJobFlags>();
      const given = (dryRun && "--dry-run") || (skipPreflight && "--skip-preflight") || (detach && "--detach");
      if (given && on === undefined) throw new UsageError(`${given} needs --on CLUSTER.`);
    });
}

/**
 * Runs a built-in recipe on a cluster, as one process with no GPU. It keeps the rest of a training plan's launcher
 * settings, such as the Python and the account.
 */
export async function launchBeside(
  session: Session,
  { launcher }: Plan,
  stage: (launcher: object) => Recipe,
  { name, overrides = [] }: { name: string; overrides?: string[] },
  flags: SideJobFlags,
): Promise<void> {
  const { nodes, nproc_per_node, gpus_per_node, gpu_share, requires, start_timeout, stall_timeout, ...kept } = launcher;
  const plan = compile(stage(kept), overrides, { name });
  await launchWithFlags(session, { plans: [plan] }, flags);
}
