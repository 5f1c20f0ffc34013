// A run's audience is its notification rules and its trackers, which `run.json` stores under that name.
import { randomBytes } from "node:crypto";
import { basename, dirname } from "node:path";
import { type Audience, audienceSchema } from "../../schemas/audience.ts";
import type { PipelineRecord } from "../../schemas/pipeline.ts";
import type { Dialog } from "../base/dialog.ts";
import { secretsOf } from "../plan/late-values.ts";
import type { Workspace } from "../project/settings.ts";
import type { Launch } from "./launcher.ts";
import type { RunFolder } from "./store/folder.ts";
import { homeOf } from "./upstream.ts";

/** The audience of a launch or a resume that begins now. Undefined if the settings name nobody. */
export function newAudience({ settings: { notify, trackers } }: Workspace): Audience | undefined {
  return notify.length + trackers.length > 0 ? { notify, trackers, launch: randomBytes(4).toString("hex") } : undefined;
}

/** For runs that only test something, and so should send no notification and reach no tracker. */
export function withoutAudience(workspace: Workspace): Workspace {
  return { ...workspace, settings: { ...workspace.settings, notify: [], trackers: [] } };
}

/** The audience of a pipeline's stages. `own` has the runs that its summary waits for, by the stages' names. */
export function forPipeline(
  audience: Audience | undefined,
  { id, recipe, stages }: PipelineRecord,
  own: ReadonlyMap<string, RunFolder>,
): Audience | undefined {
  if (!audience) return undefined;
  const folders = [...own].map(([name, run]) => {
    const home = homeOf(run);
    return [name, `${basename(dirname(home))}/${basename(home)}`];
  });
  return {
    ...audience,
    pipeline: { id, recipe, stages: Object.fromEntries(folders), reused: stages.length - own.size },
  };
}

export function audienceOf({ record }: RunFolder): Audience | undefined {
  return record.audience === undefined ? undefined : audienceSchema.safeParse(record.audience).data;
}

/** The environment variables in which these rules and trackers keep their secrets. */
export function audienceSecrets(audience: Pick<Audience, "notify" | "trackers"> | undefined): string[] {
  const { notify = [], trackers = [] } = audience ?? {};
  const listed = [...notify, ...trackers].flatMap((each) => ("secrets" in each && each.secrets) || []);
  return [...new Set([...notify.flatMap(({ webhook_env }) => webhook_env ?? []), ...listed])];
}

/** The secrets that go with these launches. One of the audience's that is not set here may be set on the cluster. */
export function launchSecrets(launches: readonly Launch[]): string[] {
  const ofAudience = audienceSecrets(launches[0] && audienceOf(launches[0].run)).filter((name) => process.env[name]);
  return [...new Set([...launches.flatMap(({ plan }) => secretsOf(plan)), ...ofAudience])];
}

/** It only warns, since a colleague who shares recipe.yaml and lacks its secrets must still be able to launch. */
export function warnOfUnsetSecrets({ settings }: Workspace, dialog: Dialog): void {
  for (const name of audienceSecrets(settings).filter((each) => !process.env[each])) {
    dialog.notice(`warning: notify or trackers in recipe.yaml needs ${name}, which is not set here. Export it first.`);
  }
}
