import { join } from "node:path";
import { type CheckpointMetadata, checkpointMetadataSchema } from "../../schemas/checkpoint.ts";
import { crc32 } from "../base/crc32.ts";
import type { FileEntry, Host } from "../base/host.ts";
import { parseJson } from "../config/json.ts";
import { readRewinds, superseding } from "./rewinds.ts";

export interface Checkpoint {
  name: string;
  /** Steps finished. */
  step: number;
  bytes: number;
  last: boolean;
  /** NaN where the name gives none. */
  valLoss: number;
  /** Its save was cut short, as its marker says. */
  unfinished: boolean;
  /** The run has gone back to an earlier step since it was saved. It is kept, but nothing chooses it. */
  superseded: boolean;
  metadata?: CheckpointMetadata;
  /** Why it is not to be used. */
  defect?: string;
}

export const METADATA_MISMATCH = "its metadata.json does not match its checksum";

/** A checkpoint's name, which for one that has been set aside starts with that folder, and a file in its `weights`. */
const WEIGHTS_FILE = /^((?:\.superseded\/[^/]+\/)?[^/]+)\/weights\/(.+)$/s;
const OWN_CHECKSUM = /(?<=\n {2}"own_crc32": ")[0-9a-f]{8}/;

/** The checkpoints of NeMo's layout in a run's folder, oldest first. Of their content, only `metadata.json` is read. */
export async function listCheckpoints(host: Host, runDir: string): Promise<Checkpoint[]> {
  const checkpoints = await checkpointsIn(host, join(runDir, "checkpoints"));
  // Until the resumed attempt starts, the checkpoints that it supersedes are still in their places.
  const rewinds = checkpoints.length > 0 ? await readRewinds(host, runDir) : [];
  return checkpoints.map((checkpoint) => {
    const rewind = checkpoint.metadata && superseding(rewinds, checkpoint.metadata);
    if (!rewind) return checkpoint;
    return { ...checkpoint, superseded: true, defect: `it is superseded: the run went back to step ${rewind.step}` };
  });
}

/** The same for a folder of checkpoints that may have no run around it. */
export async function checkpointsIn(host: Host, root: string): Promise<Checkpoint[]> {
  const files = await host.list(root);
  const folders = new Map<string, FileEntry[]>();
  for (const { path, size } of files) {
    const [, name, file = ""] = WEIGHTS_FILE.exec(path) ?? [];
    if (name === undefined) continue;
    if (!folders.has(name)) folders.set(name, []);
    folders.get(name)?.push({ path: file, size });
  }
  const records = await host.read(
    [...folders.keys()].map((name) => ({ path: join(root, name, "weights/metadata.json") })),
  );
  const markers = new Set(files.map(({ path }) => path));

  const checkpoints = [...folders].map(([name, entries], index): Checkpoint => {
    const record = records[index];
    const altered = record !== undefined && !isSealed(record);
    const metadata = altered ? undefined : parseMetadata(record);
    const unfinished = markers.has(`${name}-unfinished`);
    const superseded = name.includes("/");
    let defect = altered ? METADATA_MISMATCH : defectOf(metadata, entries);
    if (unfinished) defect = "its save was cut short";
    if (superseded) defect = "it is superseded";
    return {
      name,
      step: metadata?.step ?? Number(/step=(\d+)/.exec(name)?.[1] ?? -1) + 1,
      bytes: entries.reduce((sum, { size }) => sum + size, 0),
      last: name.endsWith("-last"),
      valLoss: Number(/val_loss=(-?[\d.]*\d)/.exec(name)?.[1]),
      unfinished,
      superseded,
      metadata,
      defect,
    };
  });
  return checkpoints.sort((a, b) => a.step - b.step || Number(a.last) - Number(b.last));
}

/** Whether `metadata.json` is as it was written. Earlier versions wrote no checksums, and their files pass. */
function isSealed(bytes: Buffer): boolean {
  const text = bytes.toString("latin1");
  const own = OWN_CHECKSUM.exec(text)?.[0];
  if (own === undefined) return !text.includes('crc32":');
  return own === crc32(Buffer.from(text.replace(OWN_CHECKSUM, "00000000"), "latin1"));
}

function parseMetadata(bytes: Buffer | undefined): CheckpointMetadata | undefined {
  try {
    return checkpointMetadataSchema.parse(parseJson(String(bytes)));
  } catch {
    return undefined;
  }
}

function defectOf(metadata: CheckpointMetadata | undefined, entries: readonly FileEntry[]): string | undefined {
  if (!metadata) return "its metadata.json is missing or unreadable";
  const sizes = new Map(entries.map(({ path, size }) => [path, size]));
  for (const [file, size] of Object.entries(metadata.files)) {
    if (!sizes.has(file)) return `${file} is missing`;
    if (sizes.get(file) !== size) return `${file} has ${sizes.get(file)} bytes of ${size}`;
  }
  return undefined;
}
