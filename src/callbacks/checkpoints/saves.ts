import { posix } from "node:path";
import type { EventOf } from "../../../schemas/events.ts";

type Save = EventOf<"checkpoint">;

/** What a program has reported saving, and which of that its framework's rule for keeping checkpoints leaves alone. */
export class Saves {
  /** Names that a framework does not prune: what it resumed from, and what was saved outside its latest fit. */
  readonly unpruned = new Set<string>();
  readonly #own = new Map<string, Save>();
  readonly #dirs = new Set<string>();
  #latest: Save | undefined;
  #stop: Save | undefined;
  #hasEnded = false;

  onTrainStart({ resumed_from }: EventOf<"train_start">): void {
    if (resumed_from) this.unpruned.add(posix.basename(resumed_from));
    else for (const name of this.#own.keys()) this.unpruned.add(name);
    this.#hasEnded = false;
  }

  onTrainEnd({ reason }: EventOf<"train_end">): void {
    if (reason.startsWith("SIG") && this.#latest) this.unpruned.add(this.#latest.name);
    this.#hasEnded = true;
  }

  add(event: Save): void {
    // The worker saves these two kinds itself, and removes them once no resume can need them.
    if (event.path?.startsWith("checkpoints/.fits/")) return;
    if (/^checkpoints\/last-stopped(-\d+)?\.ckpt$/.test(event.path ?? "")) {
      this.#stop = event;
      return;
    }
    this.#own.set(event.name, event);
    this.#dirs.add(posix.dirname(event.path ?? ""));
    if (this.#hasEnded) this.unpruned.add(event.name);
    this.#latest = event;
  }

  get isScattered(): boolean {
    return this.#dirs.size > 1;
  }

  /** The latest report of each name, and the folder of the newest. */
  atEnd({ step, reason }: { step: number; reason?: string | undefined }): { saves: Map<string, Save>; dir?: string } {
    const stop = reason?.startsWith("SIG") && this.#stop?.step === step ? this.#stop : undefined;
    const path = (stop ?? this.#latest)?.path;
    const saves = stop ? new Map(this.#own).set(stop.name, stop) : this.#own;
    return { saves, ...(path && { dir: posix.dirname(path) }) };
  }
}
