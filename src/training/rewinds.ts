import { join } from "node:path";
import { RESUME_FILE, type Rewind, resumeRecordSchema } from "../../schemas/checkpoint.ts";
import type { Host } from "../base/host.ts";

/** Every time that the run in this folder went back to an older checkpoint on purpose. */
export async function readRewinds(host: Host, runDir: string): Promise<Rewind[]> {
  const attempts = join(runDir, "attempts");
  const records = (await host.list(attempts))
    .map(({ path }) => path.split("/"))
    .filter(([attempt = "", name]) => /^\d+$/.test(attempt) && name === RESUME_FILE)
    .sort(([a], [b]) => Number(b) - Number(a));
  // Each record repeats the rewinds of those before it, so an older one stands in for one that is damaged.
  for (const bytes of await host.read(records.map((parts) => ({ path: join(attempts, ...parts) })))) {
    try {
      return resumeRecordSchema.parse(JSON.parse(String(bytes))).rewinds;
    } catch {}
  }
  return [];
}

/** The rewind that superseded what this attempt saved at this step, if any did. */
export function superseding(rewinds: readonly Rewind[], saved: { attempt: number; step: number }): Rewind | undefined {
  return rewinds.find(({ attempt, step }) => saved.attempt < attempt && saved.step > step);
}
