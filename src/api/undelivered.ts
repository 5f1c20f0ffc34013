import { join } from "node:path";
import { UNDELIVERED_FILE, undeliveredSchema } from "../../schemas/audience.ts";
import type { Status } from "../../schemas/run.ts";
import { behindText } from "../audience/trackers/feed.ts";
import { behindFile } from "../audience/trackers/files.ts";
import { isRecipeError } from "../base/errors.ts";
import { audienceOf } from "../runs/audience.ts";
import { isLive } from "../runs/judging/follow.ts";
import type { Launcher } from "../runs/launcher.ts";
import type { RunSession } from "./session.ts";

/**
 * For each run, a warning for each notification that has not arrived, and for each tracker that is behind. These become
 * known after a run's end has been recorded, so they are read afresh from where it ran.
 */
export async function readUndelivered(
  { runs, launcher, dialog }: Pick<RunSession, "runs" | "dialog"> & { launcher: Pick<Launcher, "home"> },
  statuses: readonly Status[],
): Promise<string[][]> {
  const wanted = runs.flatMap((run, index) => {
    const audience = audienceOf(run);
    return audience ? [undefined, ...audience.trackers].map((tracker) => ({ run, index, tracker })) : [];
  });
  const found = runs.map((): string[] => []);
  try {
    const homes = await Promise.all(wanted.map(({ run }) => launcher.home(run)));
    const requests = wanted.map(({ tracker }, at) => ({
      path: join(homes[at]?.dir as string, tracker ? behindFile(tracker) : UNDELIVERED_FILE),
    }));
    const files = (await homes[0]?.host.read(requests)) ?? [];
    for (const [at, { run, index, tracker }] of wanted.entries()) {
      const [text, { state }, warnings] = [files[at]?.toString(), statuses[index] as Status, found[index] as string[]];
      if (text === undefined) continue;
      if (!tracker) warnings.push(...reasonsIn(text));
      else if (text !== "" || !isLive(state)) warnings.push(behindText(run, tracker, text));
    }
  } catch (error) {
    if (!isRecipeError(error)) throw error;
    dialog.notice(`warning: the state of the notifications and trackers could not be read: ${error.message}`);
  }
  return found;
}

function reasonsIn(text: string): string[] {
  try {
    return [...new Set(Object.values(undeliveredSchema.parse(JSON.parse(text))))];
  } catch {
    return [`${UNDELIVERED_FILE} is damaged, so some notification may not have been delivered`];
  }
}
