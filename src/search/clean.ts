import { type Cleaned, type CleanRequest, cleanRuns, type Removable } from "../api/clean.ts";
import type { Session } from "../api/session.ts";
import { isRecipeError } from "../base/errors.ts";
import { pointsOf } from "../runs/store/find.ts";
import { findSearch, listSearches, type SearchFolder, unlist } from "./folder.ts";
import { callDriver, lookAtSearch, withSearch } from "./session.ts";

/** Like `cleanRuns`. A search that is named is kept whole while it runs, and its study goes with its last trial. */
export async function cleanWithSearches(
  session: Session,
  request: CleanRequest,
  confirm: (removable: Removable[]) => Promise<boolean>,
): Promise<Cleaned> {
  const { workspace, dialog } = session;
  const hasTrials = (id: string): boolean => pointsOf(workspace, id).length > 0;
  const names: string[] = [];
  const empty = new Map<string, SearchFolder>();
  for (const name of request.names) {
    const search = findSearch(workspace, name);
    if (!search) names.push(name);
    else if ((await withSearch(session, search, lookAtSearch)).state === "running") {
      dialog.notice(`Keeping ${search.id}: it is running. End it with: recipe cancel ${search.id}`);
    } else if (hasTrials(search.id)) names.push(...pointsOf(workspace, search.id).map(({ dir }) => dir));
    else if (!request.checkpoints) empty.set(search.id, search);
  }
  const candidates = [...listSearches(workspace)].filter(([id]) => empty.has(id) || hasTrials(id));
  const folders = [...empty.values()].map(({ dir }): Removable => ({ kind: "run", path: dir, bytes: 0 }));
  // With no name left, the filters alone would choose among all runs.
  const cleaned =
    names.length === 0 && request.names.length > 0
      ? { failed: false, freed: (await confirm(folders)) ? 0 : undefined }
      : await cleanRuns(session, { ...request, names }, (removable) => confirm([...removable, ...folders]));
  if (cleaned.freed === undefined) return cleaned;
  for (const [id, search] of candidates.filter(([id]) => !hasTrials(id))) {
    await removeSearch(session, search, id).catch((error) => {
      if (!isRecipeError(error)) throw error;
      cleaned.failed ||= error.exitCode !== 2;
      dialog.notice(`Keeping the study of ${id}: ${error.message}`);
    });
  }
  return cleaned;
}

function removeSearch(session: Session, search: SearchFolder, id: string): Promise<void> {
  return withSearch(session, search, async (open) => {
    // Its cluster may have trials that this machine had not heard of.
    if ((await lookAtSearch(open)).state === "running" || pointsOf(session.workspace, id).length > 0) return;
    await callDriver(open, "remove");
    unlist(session.workspace, search, id);
  });
}
