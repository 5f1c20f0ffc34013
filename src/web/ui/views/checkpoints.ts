import { formatBytes } from "../../../base/units.ts";
import { type Checkpoint, listCheckpoints } from "../../../training/checkpoints.ts";
import { html, type Markup } from "../../parts/html.ts";
import { table } from "../../parts/tables.ts";
import type { KnownRun } from "../data/known-run.ts";
import type { Visit } from "./frame.ts";
import { empty } from "./widgets.ts";

/** Listing a folder of checkpoints is hard work for a shared file system, so it waits for a new one or for this long. */
const LISTING_MILLISECONDS = 60_000;

/** The checkpoints in the run's folder. For a program that keeps them in its own way, those that it has reported. */
export async function checkpointsSection({ project }: Visit, known: KnownRun): Promise<Markup> {
  const { run, status } = known;
  const events = await project.eventsOf(known);
  const reported = (events?.checkpoints ?? []).map(({ name, step, files }) => {
    return { name, step, bytes: Object.values(files).reduce((sum, size) => sum + size, 0), defect: undefined };
  });
  const version = `${status.state} ${reported.at(-1)?.step}`;
  const listing = project.shared<{ version: string; found: Checkpoint[] }>(["checkpoints", run.dir]);
  const isCurrent = listing.value?.version === version || listing.problem;
  const { value, problem } = await listing.refresh(LISTING_MILLISECONDS / (isCurrent ? 1 : 12), async () => {
    const { host, dir } = await project.followerOf(run).place.home(run);
    return { version, found: await listCheckpoints(host, dir) };
  });
  const isListed = value !== undefined && value.found.length > 0;
  const rows = (isListed ? value.found : reported)
    .toReversed()
    .map(
      ({ name, step, bytes, defect }) =>
        html`<tr><td class="prose"><code>${name}</code></td><td>step ${step.toLocaleString("en")}</td><td class="prose ${defect && "failed"}">${defect ?? (bytes > 0 && formatBytes(bytes))}</td></tr>`,
    );
  const source =
    !isListed && rows.length > 0 && html`<small>as last reported. Some may have been removed since.</small>`;
  const none = problem
    ? `They could not be listed: ${problem}`
    : value
      ? "This run has no checkpoint."
      : "They are being listed.";
  return html`<section><h2>Checkpoints ${source}</h2>${rows.length > 0 ? table("checkpoints", [], rows) : empty(none)}</section>`;
}
