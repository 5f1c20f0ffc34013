import { join } from "node:path";
import { type CheckpointMetadata, checkpointMetadataSchema } from "../../schemas/checkpoint.ts";
import type { FileEntry, Host } from "../base/host.ts";
import { parseJson } from "../config/json.ts";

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
  metadata?: CheckpointMetadata;
  /** Why it cannot be loaded. */
  defect?: string;
}

/** The checkpoints of NeMo's layout in a run's folder, oldest first. */
export async function listCheckpoints(host: Host, runDir: string): Promise<Checkpoint[]> {
  const root = join(runDir, "checkpoints");
  const files = await host.list(root);
  const folders = new Map<string, FileEntry[]>();
  for (const { path, size } of files) {
    const [name = "", ...rest] = path.split("/");
    if (rest[0] !== "weights") continue;
    if (!folders.has(name)) folders.set(name, []);
    folders.get(name)?.push({ path: rest.slice(1).join("/"), size });
  }
  const records = await host.read(
    [...folders.keys()].map((name) => ({ path: join(root, name, "weights/metadata.json") })),
  );
  const markers = new Set(files.map(({ path }) => path));

  const checkpoints = [...folders].map(([name, entries], index): Checkpoint => {
    const metadata = parseMetadata(records[index]);
    const unfinished = markers.has(`${name}-unfinished`);
    return {
      name,
      step: metadata?.step ?? Number(/step=(\d+)/.exec(name)?.[1] ?? -1) + 1,
      bytes: entries.reduce((sum, { size }) => sum + size, 0),
      last: name.endsWith("-last"),
      valLoss: Number(/val_loss=(-?[\d.]*\d)/.exec(name)?.[1]),
      unfinished,
      metadata,
      defect: unfinished ? "its save was cut short" : defectOf(metadata, entries),
    };
  });
  return checkpoints.sort((a, b) => a.step - b.step || Number(a.last) - Number(b.last));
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
