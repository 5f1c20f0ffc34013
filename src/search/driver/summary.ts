import { join } from "node:path";
import { UNDELIVERED_FILE } from "../../../schemas/audience.ts";
import type { SearchEnd } from "../../../schemas/search.ts";
import { Outbox } from "../../audience/notify/outbox.ts";
import { adviceOnLaunch } from "../../audience/notify/wording.ts";
import { masked } from "../../audience/site.ts";
import { counted } from "../../base/wording.ts";
import { secretsOf } from "../../plan/late-values.ts";
import { audienceSecrets } from "../../runs/audience.ts";
import { bestFirst } from "../../runs/monitored.ts";
import { countStates } from "../../runs/status-wording.ts";
import type { Turn } from "./turns.ts";

/** Notifies the audience of a search's end, and gives the warnings for what has not arrived. */
export async function sumUp(turn: Turn, end: SearchEnd): Promise<string[] | undefined> {
  const { audience, runs_dir } = turn.request();
  if (!audience) return undefined;
  const { search } = turn;
  const { id, record } = search;
  const dir = runs_dir ? record.template.project : join(search.dir, "project");
  const secrets = [...secretsOf(search.samplePlan()), ...audienceSecrets(audience)];
  const warnings: string[] = [];
  const outbox = new Outbox(audience.notify, {
    undelivered: join(search.dir, UNDELIVERED_FILE),
    mask: (text) => masked(text, secrets, process.env),
    site: () => ({ dir, env: process.env }),
    warn: (message) => warnings.push(message),
  });
  const { trials } = search.progress();
  const counts = countStates(trials.map(({ outcome }) => ({ state: outcome ?? "stopped" })));
  const better = bestFirst(record.metric.mode);
  const [best] = trials.filter(({ value }) => value !== undefined).sort((a, b) => better(a.value ?? 0, b.value ?? 0));
  outbox.send("summary", {
    ...{ id, event: end.state, recipe: record.template.recipe, step: 0, cause: end.message },
    headline: `${record.grid ? "sweep" : "search"} ${id} has ended after ${counted(trials.length, "trial")}${counts && `: ${counts}`}.`,
    lines: best && [`The best is ${best.varied.join(" ")}, with ${best.message}`],
    advice: [adviceOnLaunch(id, end.state)],
  });
  await outbox.drain();
  return warnings;
}
