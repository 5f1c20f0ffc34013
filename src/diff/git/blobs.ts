import { git, gitRecords } from "../../base/git.ts";
import { MAX_FILE_BYTES } from "../../config/limits.ts";

export interface Entry {
  path: string;
  kind: "file" | "link" | "submodule";
  id: string;
}

const MOST_BYTES = 128 * 2 ** 20;

export async function entriesOf(repository: string, commit: string): Promise<Entry[]> {
  return (await gitRecords(repository, ["ls-tree", "-r", commit])).map((record) => {
    const tab = record.indexOf("\t");
    const [mode, , id = ""] = record.slice(0, tab).split(" ");
    const kind = mode === "120000" ? "link" : mode === "160000" ? "submodule" : "file";
    return { path: record.slice(tab + 1), kind, id };
  });
}

/** Whether recipes reach other files through this one, so that it matters in which tree it lies. */
export function isSource({ path, kind = "file" }: Pick<Entry, "path"> & Partial<Entry>): boolean {
  return kind !== "file" || /\.([cm]?[jt]sx?|ya?ml)$|(^|\/)(package|[jt]sconfig[^/]*)\.json$/.test(path);
}

/** The contents of as many of these files as fit in memory with ease: sources first, then data from the smallest. */
export async function readBlobs(repository: string, entries: readonly Entry[]): Promise<Map<Entry, Buffer>> {
  const ask = (flag: string, asked: readonly Entry[]) =>
    git(repository, ["cat-file", flag, "--buffer"], asked.map(({ id }) => `${id}\n`).join(""));
  const sizes = String(await ask("--batch-check=%(objectsize)", entries)).split("\n");
  let total = 0;
  const chosen = entries
    .map((entry, index) => ({ entry, size: Number(sizes[index]), rank: isSource(entry) ? 0 : 1 }))
    .filter(({ size }) => size <= MAX_FILE_BYTES)
    .sort((a, b) => a.rank - b.rank || a.size - b.size)
    .filter(({ size }) => {
      total += size;
      return total <= MOST_BYTES;
    });
  const output = await ask(
    "--batch",
    chosen.map(({ entry }) => entry),
  );
  const blobs = new Map<Entry, Buffer>();
  let offset = 0;
  for (const { entry, size } of chosen) {
    // A line of header, the content, and a line break.
    const start = output.indexOf("\n", offset) + 1;
    blobs.set(entry, output.subarray(start, start + size));
    offset = start + size + 1;
  }
  return blobs;
}
