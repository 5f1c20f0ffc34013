import type { Tracker } from "../../schemas/audience.ts";
import { UsageError } from "../base/errors.ts";
import type { Workspace } from "../project/settings.ts";
import type { Installed } from "../python/installed.ts";
import type { Finding } from "../runs/launcher.ts";
import { deliver, targetOf } from "./notify/deliver.ts";
import { payloadOf } from "./notify/payload.ts";
import { TRACKER_NAMES } from "./trackers/files.ts";

/** Sends a trial to every rule, from this machine. */
export function tryNotifying({ settings, dir }: Workspace): Promise<Finding[]> {
  if (settings.notify.length === 0) {
    throw new UsageError(
      "No notification is set. Add one to recipe.yaml, as in: notify: [{ on: [failed], webhook_env: SLACK_URL }]",
    );
  }
  const trials = settings.notify.map(async (rule): Promise<Finding> => {
    const advice = [`These events will be reported here: ${rule.on.join(", ")}.`];
    const trial = { id: "trial", event: "trial", recipe: "recipe doctor", step: 0, advice } as const;
    const payload = payloadOf({ ...trial, headline: "has sent this as a trial." }, String);
    const reason = await deliver(rule, payload, { dir, env: process.env });
    const message = `The trial to ${targetOf(rule)} was ${reason ? `not delivered: ${reason}` : "delivered"}.`;
    return { name: "notify", ok: !reason, message };
  });
  return Promise.all(trials);
}

/** A sentence for each tracker whose client this Python lacks. */
export function missingClients(trackers: readonly Tracker[], { python, packages }: Installed): string[] {
  const kinds = [...new Set(trackers.map(({ kind }) => kind))];
  return kinds
    .filter((kind) => ![kind, `${kind}-skinny`].some((name) => name in packages))
    .map((kind) => `${TRACKER_NAMES[kind]} needs its client. Install it with: ${python} -m pip install ${kind}`);
}
