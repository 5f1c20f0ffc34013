import type { Status, StopRequest } from "../../schemas/run.ts";
import { EnvironmentError } from "../base/errors.ts";
import { fetchStatuses, follow, isLive } from "../runs/judging/follow.ts";
import type { RunFolder } from "../runs/store/folder.ts";
import type { RunSession } from "./session.ts";

/** An ordinary stop is over before anything more needs to be said. */
const SILENT_MILLISECONDS = 4000;

/** Stops the runs that are live and waits for them. With `force` it kills them, and those in an unknown state too. */
export async function cancelRuns(
  session: RunSession,
  { force = false }: { force?: boolean },
  { isTold }: { isTold?: boolean } = {},
): Promise<Status[]> {
  const { runs, launcher, access, dialog } = session;
  const before = await fetchStatuses(runs, launcher, access);
  const targets = runs.filter((_, index) => {
    const { state } = before[index] as Status;
    return isLive(state) || (force && state === "unknown");
  });
  if (targets.length === 0) {
    const doubtful = before.find(({ state }) => state === "unknown");
    if (doubtful) {
      throw new EnvironmentError(
        `${doubtful.id} was not cancelled, since its state is unknown: ${doubtful.message}. Add --force to kill it anyway.`,
      );
    }
    if (!isTold) dialog.notice("Nothing was running.");
    return before;
  }

  const request: StopRequest = { reason: "cancelled", message: "", force };
  await launcher.stop(targets, request);
  dialog.progress(force ? "Killing it" : "Waiting for it to save and stop (--force kills it)");
  const began = performance.now();
  const messages = new Map<RunFolder, string>();
  await follow(targets, launcher, {
    ...access,
    async onStatus(run, { state, attempt, message }) {
      if (!isLive(state)) return;
      if (message && message !== messages.get(run) && performance.now() - began > SILENT_MILLISECONDS) {
        dialog.notice(`${run.id} is still ${state}: ${message}`);
        messages.set(run, message);
      }
      // A restart may have slipped in between our look and our request.
      if (!run.stopRequest(attempt)) await launcher.stop([run], request);
    },
  });
  dialog.progress(undefined);
  return fetchStatuses(runs, launcher, access);
}
