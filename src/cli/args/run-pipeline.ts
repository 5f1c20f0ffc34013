import type { ReuseChoices } from "../../api/pipeline/decide.ts";
import { launchPipeline } from "../../api/pipeline/launch.ts";
import { type Session, withLauncher } from "../../api/session.ts";
import type { CompiledPipeline } from "../../pipeline/compile.ts";
import { decisionsJson, decisionsText } from "../views/pipeline-view.ts";
import { dialog, print } from "../views/terminal.ts";
import { watchLaunchedPipeline } from "../views/watch-pipeline.ts";
import type { LaunchFlags } from "./launching.ts";

/** `recipe run` of a pipeline. */
export async function runPipeline(
  session: Session,
  compiled: CompiledPipeline,
  flags: LaunchFlags & ReuseChoices,
): Promise<void> {
  const launched = await launchPipeline(session, compiled, {
    ...flags,
    onDecided(decisions) {
      if (flags.dryRun) print((flags.json ? decisionsJson : decisionsText)(decisions));
      else dialog.notice(decisionsText(decisions));
    },
  });
  if (!launched) return;
  const { pipeline, runs } = launched;
  await withLauncher(session, { runs }, (open) => watchLaunchedPipeline({ ...open, pipeline }, flags));
}
