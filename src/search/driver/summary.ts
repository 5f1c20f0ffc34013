import { join } from "node:path";
import { type Audience, UNDELIVERED_FILE } from "../../../schemas/audience.ts";
import type { SearchEnd } from "../../../schemas/search.ts";
import { Outbox } from "../../audience/notify/outbox.ts";
import { adviceOnLaunch } from "../../audience/notify/wording.ts";
import { counted } from "../../base/wording.ts";
import { secretsOf } from "../../plan/late-values.ts";
import { audienceSecrets } from "../../runs/audience.ts";
import { bestFirst } from "../../runs/monitored.ts";
import { countStates } from "../../runs/status-wording.ts";
import type { SearchFolder } from "../folder.ts";

/** Notifies the audience of a search's end, and gives the warnings for what has not arrived. */
export async function sumUp(search: SearchFolder, audience: Audience, end: SearchEnd, dir: string): Promise<string[]> {
  const { id, record } = search;
  const warnings: string[] = [];
  const outbox = new Outbox(audience.notify, {
    undelivered: join(search.dir, UNDELIVERED_FILE),
    secrets: [...secretsOf(search.samplePlan()), ...audienceSecrets(audience)],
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
