import { lstatSync, readFileSync, type Stats } from "node:fs";
import * as z from "zod";
import { hashFile } from "../../src/base/digest.ts";
import { unlessMissing } from "../../src/base/missing.ts";
import { replaceFile } from "../../src/base/replace-file.ts";
import type { RunFolder } from "../../src/runs/store/folder.ts";

const PULLED_FILE = ".pulled.json";

const stampOf = ({ size, mtimeMs }: Stats): string => `${size} ${mtimeMs}`;

/** Remembers each file as a pull left it, so that a change made here is recognised without comparing two clocks. */
export class PulledFiles {
  readonly #stamps: Map<string, string>;

  constructor(private readonly run: RunFolder) {
    try {
      const text = readFileSync(run.path(PULLED_FILE), "utf8");
      this.#stamps = new Map(z.array(z.tuple([z.string(), z.string()])).parse(JSON.parse(text)));
    } catch {
      // Nothing has been pulled yet, or the list is damaged. The files' times decide then.
      this.#stamps = new Map();
    }
  }

  /** Whether putting the file `incoming` at this path of the run folder would destroy work that was done here. */
  wouldLoseWork(path: string, incoming: string): boolean {
    const [here, there] = [unlessMissing(() => lstatSync(this.run.path(path))), lstatSync(incoming)];
    if (!here?.isFile()) return here !== undefined;
    const stamp = this.#stamps.get(path);
    const isChanged = stamp === undefined ? here.mtimeMs > there.mtimeMs : stamp !== stampOf(here);
    return isChanged && (here.size !== there.size || hashFile(this.run.path(path)) !== hashFile(incoming));
  }

  note(path: string): void {
    this.#stamps.set(path, stampOf(lstatSync(this.run.path(path))));
  }

  save(): void {
    replaceFile(this.run.path(PULLED_FILE), JSON.stringify([...this.#stamps]));
  }
}
