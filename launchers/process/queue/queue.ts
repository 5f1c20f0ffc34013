import { type FSWatcher, lutimesSync, watch } from "node:fs";
import { userInfo } from "node:os";
import { join } from "node:path";
import type { QueueEntry } from "../../../schemas/queue.ts";
import { unlessDiskFails } from "../../../src/base/disk-failure.ts";
import { EnvironmentError, messageOf } from "../../../src/base/errors.ts";
import { thisProcess } from "../../../src/base/process-identity.ts";
import { bestFirst, type GpuNeed, loadOf, withRoom } from "./choice.ts";
import {
  listTickets,
  newTicket,
  QUEUE_ADVICE,
  queueDir,
  readLiveEntry,
  removeEntry,
  TOUCH_MILLISECONDS,
  writeEntry,
} from "./entries.ts";
import { ComputingPrograms } from "./other-programs.ts";

/** A killed holder changes no file, so it is found only by looking. */
const LOOK_MILLISECONDS = 250;
/** The points of a sweep that start within this time share one answer of nvidia-smi. */
const FRESH_MILLISECONDS = 200;
/** Linux lets 128 of a user's processes watch files, and their editor needs some of those. */
const MOST_WATCHERS = 64;

type Gpus = GpuNeed["gpus"];

export interface QueueRequest extends GpuNeed {
  run: string;
  /** Whether the run joins the machine's queue. If not, it competes only with the other runs of its launch. */
  isShared: boolean;
  /** Whether the run has been cancelled, and so needs no GPUs after all. */
  isWithdrawn(): boolean;
}

export interface Hold {
  /** As CUDA_VISIBLE_DEVICES names them. */
  gpus: string[];
  /** Keeps the GPUs for these processes, should they outlive this one. */
  noteWorkers(processes: Pick<QueueEntry, "reaper" | "workers">): void;
  release(): void;
}

interface Claim {
  ticket: string;
  request: QueueRequest;
  entry?: QueueEntry;
  isFarBack?: boolean;
}

/**
 * One launch's place in the machine's GPU queue. Its runs are served in order, so only the first that waits has an entry.
 * There is no lock: a run first announces that it holds GPUs, and then looks whether another has done the same. Of two
 * that do so at once, at least one sees the other and goes back to waiting.
 */
export class GpuQueue {
  readonly #claims = new Set<Claim>();
  readonly #programs = new ComputingPrograms();
  readonly #timer = setInterval(() => this.#touch(), TOUCH_MILLISECONDS).unref();
  #line: Promise<unknown> = Promise.resolve();
  #watcher: FSWatcher | undefined;
  #wake = (): void => {};

  /** With `respectsOthers`, GPUs on which other programs compute are waited for, and not only chosen last. */
  constructor(private readonly respectsOthers: boolean) {}

  /** Undefined if the run was withdrawn before its turn. */
  take(request: QueueRequest): Promise<Hold | undefined> {
    const claim = { ticket: newTicket(), request };
    const hold = this.#line.then(() => this.#await(claim));
    this.#line = hold.catch(() => undefined);
    return hold;
  }

  close(): void {
    clearInterval(this.#timer);
    this.#watcher?.close();
  }

  async #await(claim: Claim): Promise<Hold | undefined> {
    const release = (): void => {
      if (this.#claims.delete(claim) && claim.request.isShared) removeEntry(claim.ticket);
      this.#wake();
    };
    try {
      for (
        let since = performance.now() - FRESH_MILLISECONDS;
        !claim.request.isWithdrawn();
        since = performance.now()
      ) {
        if (!claim.entry) this.#announce(claim, { state: "waiting" });
        const gpus = await this.#tryToHold(claim, since);
        if (gpus) {
          const noteWorkers: Hold["noteWorkers"] = (processes) =>
            unlessDiskFails(() => this.#announce(claim, { state: "holding", gpus, ...processes }));
          return { gpus: gpus.map(({ name }) => name), noteWorkers, release };
        }
        await this.#nextChange(claim);
      }
    } catch (error) {
      release();
      throw new EnvironmentError(`the GPU queue cannot be used (${messageOf(error)}). ${QUEUE_ADVICE}`);
    }
    release();
    return undefined;
  }

  /** What is known of other programs may be old, so it is brought up to `since` before any GPU is taken. */
  async #tryToHold(claim: Claim, since: number): Promise<Gpus | undefined> {
    const gpus = (await this.#choose(claim)) && (await this.#choose(claim, since));
    if (!gpus) return undefined;
    this.#announce(claim, { state: "holding", gpus });
    const unreserved = { ...claim.request, gpus: this.#unreserved(claim, gpus) };
    if (withRoom(unreserved, loadOf(this.#others(claim))).length === gpus.length) return gpus;
    this.#announce(claim, { state: "waiting" });
    return undefined;
  }

  /** The GPUs that the run could take now. If there are too few, its entry says what is in the way. */
  async #choose(claim: Claim, since?: number): Promise<Gpus | undefined> {
    const { request } = claim;
    const unreserved = this.#unreserved(claim, request.gpus);
    if (unreserved.length < request.count) return undefined;
    const load = loadOf(this.#others(claim));
    const free = withRoom({ ...request, gpus: unreserved }, load);
    const hasRoom = free.length >= request.count;
    // What computes on a GPU that is held is taken to be its holder.
    const unheld = free.map(({ id }) => id).filter((id) => !load.has(id));
    // nvidia-smi can take a second, so it is asked only if its answer could change something.
    const looks = request.isShared && unheld.length > 0 && (this.respectsOthers || free.length > request.count);
    const computing = looks ? await this.#programs.gpus(since) : [];
    const busy = new Set([...computing].filter((id) => !load.has(id)));
    const isUsable = ({ id }: { id: string }): boolean => !(this.respectsOthers && busy.has(id));
    const gpus = bestFirst(free.filter(isUsable), load, busy).slice(0, request.count);
    if (gpus.length === request.count) return gpus;
    // A waiting run reserves the free GPUs against later runs, unless other programs leave too few for it anyway.
    const mustYield = request.gpus.filter(isUsable).length < request.count;
    const [state, waits_for_others] = [mustYield ? "yielding" : "waiting", hasRoom || mustYield] as const;
    const isNews = state !== claim.entry?.state || waits_for_others !== Boolean(claim.entry.waits_for_others);
    if (isNews) this.#announce(claim, { state, waits_for_others });
    return undefined;
  }

  /** The GPUs that no earlier run waits for. The nearest such run is read first, as it usually settles the matter. */
  #unreserved(claim: Claim, among: Gpus): Gpus {
    const { ticket, request } = claim;
    let gpus = among;
    const earlier = request.isShared ? listTickets().filter((other) => other < ticket) : [];
    for (const other of earlier.reverse()) {
      const entry = readLiveEntry(other, { tidies: true });
      if (entry?.state === "waiting") gpus = gpus.filter(({ id }) => !entry.gpus.some((gpu) => gpu.id === id));
      if (gpus.length < request.count) break;
    }
    claim.isFarBack = gpus.length < request.count && earlier.length > MOST_WATCHERS;
    return gpus;
  }

  /** Our own entries are not read back, since someone may have removed their files. */
  #others(claim: Claim): QueueEntry[] {
    const own = [...this.#claims];
    const tickets = claim.request.isShared ? listTickets() : [];
    return [
      ...own.flatMap((other) => (other === claim ? [] : (other.entry ?? []))),
      ...tickets
        .filter((ticket) => !own.some((other) => other.ticket === ticket))
        .flatMap((ticket) => readLiveEntry(ticket, { tidies: true }) ?? []),
    ];
  }

  #announce(claim: Claim, news: Pick<QueueEntry, "state"> & Partial<QueueEntry>): void {
    const { run, count, share, gpus, isShared } = claim.request;
    claim.entry = { run, user: userName(), supervisor: thisProcess(), workers: [], count, share, gpus, ...news };
    this.#claims.add(claim);
    if (isShared) writeEntry(claim.ticket, claim.entry);
  }

  #nextChange({ request, isFarBack }: Claim): Promise<void> {
    // A watch only saves time. Without one, looking is enough.
    if (request.isShared && !isFarBack) {
      const onChange = (kind: string, name: string | null): void => {
        if (kind === "rename" && !name?.startsWith(".")) this.#wake();
      };
      this.#watcher ??= unlessDiskFails(() => watch(queueDir(), { persistent: false }, onChange).on("error", () => {}));
    }
    return new Promise((resolve) => {
      const timer = setTimeout(resolve, LOOK_MILLISECONDS);
      this.#wake = () => resolve(clearTimeout(timer));
    });
  }

  /** Shows those who cannot see this process that it lives, and puts back what a cleaner of old files has removed. */
  #touch(): void {
    const now = new Date();
    for (const { ticket, request, entry } of this.#claims) {
      if (!request.isShared || !entry) continue;
      const wasTouched = unlessDiskFails(() => lutimesSync(join(queueDir(), ticket), now, now) ?? true);
      if (!wasTouched) unlessDiskFails(() => writeEntry(ticket, entry));
    }
  }
}

/** A container's user may have no name. */
function userName(): string {
  return unlessDiskFails(() => userInfo().username) ?? `user ${process.getuid?.()}`;
}
