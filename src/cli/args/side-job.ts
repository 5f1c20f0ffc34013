import type { Plan } from "../../../schemas/plan.ts";
import type { Session } from "../../api/session.ts";
import { compile } from "../../compile/compile.ts";
import type { Recipe } from "../../recipe/types.ts";
import { launchWithFlags } from "./launching.ts";

/**
 * Runs a ready stage on a cluster, as one process with no GPU, and follows it. It keeps the rest of a training plan's
 * launcher settings, such as the Python and the account.
 */
export async function launchBeside(
  session: Session,
  { launcher }: Plan,
  stage: (launcher: object) => Recipe,
  { on, name, overrides = [], json }: { on: string; name: string; overrides?: string[]; json?: boolean },
): Promise<void> {
  const { nodes, nproc_per_node, gpus_per_node, gpu_share, requires, start_timeout, stall_timeout, ...kept } = launcher;
  const plan = compile(stage(kept), overrides, { name });
  await launchWithFlags(session, { plans: [plan] }, { on, json });
}
