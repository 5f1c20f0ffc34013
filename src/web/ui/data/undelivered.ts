import { lstatSync } from "node:fs";
import { join } from "node:path";
import { AUDIENCE_DIR } from "../../../../schemas/audience.ts";
import { readUndelivered } from "../../../api/undelivered.ts";
import { silentDialog } from "../../../base/dialog.ts";
import type { Host } from "../../../base/host.ts";
import { audienceOf } from "../../../runs/audience.ts";
import type { KnownRun } from "./known-run.ts";
import type { LiveProject } from "./project.ts";

const READING_MILLISECONDS = 10_000;

/** The warnings of notifications that have not arrived, and of trackers that are behind. It follows no symbolic link. */
export async function undeliveredOf(project: LiveProject, { run, status, damage }: KnownRun): Promise<string[]> {
  if (damage || !audienceOf(run)) return [];
  const { value = [] } = await project
    .shared<string[]>(["undelivered", run.dir])
    .refresh(READING_MILLISECONDS, async () => {
      if (lstatSync(run.path(AUDIENCE_DIR), { throwIfNoEntry: false })?.isSymbolicLink()) return [];
      const { host, dir } = await project.followerOf(run).place.home(run);
      const folder = join(dir, AUDIENCE_DIR);
      const ordinary = new Set((await host.list(folder)).map(({ path }) => join(folder, path)));
      const read: Host["read"] = async (requests) =>
        Promise.all(requests.map(async (one) => (ordinary.has(one.path) ? (await host.read([one]))[0] : undefined)));
      const launcher = { home: async () => ({ host: { ...host, read }, dir }) };
      return (await readUndelivered({ runs: [run], launcher, dialog: silentDialog }, [status])).flat();
    });
  return value;
}
