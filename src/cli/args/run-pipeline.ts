import type { ReuseChoices } from "../../api/pipeline/decide.ts";
import { launchPipeline } from "../../api/pipeline/launch.ts";
import { type Session, withLauncher } from "../../api/session.ts";
import type { CompiledPipeline } from "../../pipeline/compile.ts";
import { runsOfPipeline } from "../../runs/store/pipelines.ts";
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
  const pipeline = await launchPipeline(session, compiled, {
    ...flags,
    onDecided(decisions) {
      if (flags.dryRun) print((flags.json ? decisionsJson : decisionsText)(decisions));
      else dialog.notice(decisionsText(decisions));
    },
  });
  if (!pipeline) return;
  const found = { runs: runsOfPipeline(session.workspace, pipeline) };
  await withLauncher(session, found, (open) => watchLaunchedPipeline({ ...open, pipeline }, flags));
}
