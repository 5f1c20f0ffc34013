import { lstatSync, readFileSync, type Stats } from "node:fs";
import * as z from "zod";
import { hashFile } from "../../src/base/digest.ts";
import { unlessMissing } from "../../src/base/missing.ts";
import { replaceFile } from "../../src/base/replace-file.ts";
import type { RunFolder } from "../../src/runs/store/folder.ts";
import type { RemoteFile, Version } from "./remote-files.ts";

const PULLED_FILE = ".pulled.json";

/** A file's path, its stamp here, the version that it had on the cluster, and the step that it was of. */
const entrySchema = z.tuple([z.string(), z.string(), z.string().optional(), z.number().nullish()]);

const stampOf = ({ size, mtimeMs }: Stats): string => `${size} ${mtimeMs}`;

/** Remembers each file as a pull left it, so that a change made here is recognised without comparing two clocks. */
export class PulledFiles {
  readonly #entries: Map<string, z.infer<typeof entrySchema>>;

  constructor(private readonly run: RunFolder) {
    try {
      const text = readFileSync(run.path(PULLED_FILE), "utf8");
      const entries = z.array(entrySchema).parse(JSON.parse(text));
      this.#entries = new Map(entries.map((entry) => [entry[0], entry]));
    } catch {
      // Nothing has been pulled yet, or the list is damaged. The files' times decide then.
      this.#entries = new Map();
    }
  }

  /** Whether this very version is here already. A name and a size would not tell, since a checkpoint may be saved again. */
  isCurrent({ path, version }: RemoteFile): boolean {
    return this.#entries.get(path)?.[2] === version.id && this.isUntouched(path);
  }

  /** The files that earlier pulls brought. */
  paths(): string[] {
    return [...this.#entries.keys()];
  }

  stepOf(path: string): number | undefined {
    return this.#entries.get(path)?.[3] ?? undefined;
  }

  forget(path: string): void {
    this.#entries.delete(path);
  }

  /** Whether putting the file `incoming` at this path of the run folder would destroy work that was done here. */
  wouldLoseWork(path: string, incoming: string): boolean {
    const [here, there] = [unlessMissing(() => lstatSync(this.run.path(path))), lstatSync(incoming)];
    if (!here?.isFile()) return here !== undefined;
    const stamp = this.#entries.get(path)?.[1];
    const isChanged = stamp === undefined ? here.mtimeMs > there.mtimeMs : stamp !== stampOf(here);
    return isChanged && (here.size !== there.size || hashFile(this.run.path(path)) !== hashFile(incoming));
  }

  note(path: string, version: Version, step: number | undefined): void {
    this.#entries.set(path, [path, stampOf(lstatSync(this.run.path(path))), version.id, step]);
  }

  save(): void {
    replaceFile(this.run.path(PULLED_FILE), JSON.stringify([...this.#entries.values()]));
  }

  isUntouched(path: string): boolean {
    const here = unlessMissing(() => lstatSync(this.run.path(path)));
    return here !== undefined && this.#entries.get(path)?.[1] === stampOf(here);
  }
}
