import { posix } from "node:path";
import { fileChecksums } from "../../src/base/crc32.ts";
import type { Host } from "../../src/base/host.ts";
import type { RunFolder } from "../../src/runs/store/folder.ts";
import { type Checkpoint, checkpointsIn } from "../../src/training/checkpoints.ts";
import { trainingOf } from "../../src/training/training-plan.ts";
import type { Download } from "./download.ts";
import type { RemoteFile } from "./remote-files.ts";

/** The finished checkpoints of the built-in trainer that these files belong to. Other files cost no command. */
export async function trainerCheckpoints(
  { host, dir }: { host: Host; dir: string },
  run: RunFolder,
  files: readonly RemoteFile[],
): Promise<Checkpoint[]> {
  const names = new Set(files.flatMap(({ path }) => /^checkpoints\/(.+)\/weights\//s.exec(path)?.[1] ?? []));
  if (names.size === 0) return [];
  const all = await checkpointsIn(host, posix.join(dir, "checkpoints"));
  // Another program may call the trainer. NeMo's own checkpoints have the same layout, but no checksums.
  const isTrainer = trainingOf(run.plan()) !== undefined;
  return all.filter(
    ({ name, unfinished, metadata }) => names.has(name) && !unfinished && (isTrainer || metadata?.crc32),
  );
}

/** What is wrong with each damaged one, by its folder. The drafts are read, so damage on the way is found too. */
export async function findDamage(checkpoints: readonly Checkpoint[], download: Download): Promise<Map<string, string>> {
  const damage = new Map<string, string>();
  for (const { name, defect, superseded, metadata } of checkpoints) {
    const folder = `checkpoints/${name}`;
    const problem = (superseded ? undefined : defect) ?? (await mismatch(folder, metadata?.crc32 ?? {}, download));
    if (problem) damage.set(folder, problem);
  }
  return damage;
}

async function mismatch(folder: string, sums: Record<string, string>, download: Download): Promise<string | undefined> {
  for (const [file, saved] of Object.entries(sums)) {
    const draft = download.draft(`${folder}/weights/${file}`);
    // A draft that an earlier pull left unfinished is no part of this one.
    if (!draft || draft.size !== draft.version.size) continue;
    if ((await fileChecksums([draft.file]))[0] !== saved) return `${file} does not match its checksum`;
  }
  return undefined;
}
