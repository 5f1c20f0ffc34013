// The driver: a small Job that starts a submission's runs in turn, so that a waiting run holds no GPUs.
// It keeps no state of its own, so Kubernetes may replace it at any moment.
import { basename, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type { ExitRecord } from "../../../schemas/run.ts";
import { unlessDiskFails } from "../../../src/base/disk-failure.ts";
import { messageOf } from "../../../src/base/errors.ts";
import { RunFolder } from "../../../src/runs/store/folder.ts";
import { isHeld, isRunning, type Job, Listing, ofSubmissions, type Pod, releasePatch, stuckPod } from "../objects.ts";
import { accessReviews, type Review, refusedRights } from "../rights.ts";
import { callApi, DRIVER_RULES, ownNamespace } from "./api.ts";

const LOOK_MILLISECONDS = 1000;
const FORBIDDEN = 403;

/** A run's Job, and its folder relative to the claim. */
export interface DrivenRun {
  job: string;
  submission: string;
  path: string;
}

/** `jobs/NAME/driver.json` on the claim. Only the version that wrote it reads it. */
export interface DriverSettings {
  runs: DrivenRun[];
  parents: DrivenRun[];
  /** Whether the driver starts waiting runs. If false, it only watches for pods that fail to start. */
  releases: boolean;
  max_parallel?: number;
  queue?: string;
  placement_seconds: number;
}

/** Resolves once every run has started or is over. */
export async function drive(settings: DriverSettings, dir: string, notice: (message: string) => void): Promise<void> {
  const driver = new Driver(settings, dir, notice);
  for (; ; await sleep(LOOK_MILLISECONDS + 5 * settings.runs.length)) {
    try {
      if (await driver.look()) return;
    } catch (error) {
      // An API server that is down will come back, but a missing permission will not, so only that is fatal.
      if ((error as { statusCode?: number }).statusCode === FORBIDDEN) throw error;
      notice(`warning: ${messageOf(error)}`);
    }
  }
}

/** The rights that the driver needs and this pod's account lacks. */
export async function missingDriverRights(): Promise<string[]> {
  const ask = (review: object) =>
    callApi<Review>("POST", "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews", review);
  return refusedRights(await Promise.all(accessReviews(DRIVER_RULES, ownNamespace()).map(ask)));
}

class Driver {
  readonly #jobs = `/apis/batch/v1/namespaces/${ownNamespace()}/jobs`;
  readonly #pods = `/api/v1/namespaces/${ownNamespace()}/pods`;

  constructor(
    private readonly settings: DriverSettings,
    private readonly dir: string,
    private readonly notice: (message: string) => void,
  ) {}

  /** True when nothing is left to do. */
  async look(): Promise<boolean> {
    const { runs, parents, releases, queue, placement_seconds, max_parallel = runs.length } = this.settings;
    const query = `?labelSelector=${encodeURIComponent(ofSubmissions([...runs, ...parents].map((run) => run.submission)))}`;
    const jobs = await callApi<{ items: Job[] }>("GET", this.#jobs + query);
    const listing = new Listing(jobs.items, (await callApi<{ items: Pod[] }>("GET", this.#pods + query)).items);
    const live = runs.filter(({ job }) => !listing.isOver(job));
    const held = live.filter(({ job }) => listing.job(job) && isHeld(listing.job(job) as Job));

    // The records are read after the Jobs, so a Job that was seen to be over has finished writing them.
    const unfinished = parents.filter((parent) => !this.#finalExit(parent)?.succeeded);
    const blocker = unfinished.find((parent) => this.#hasFailed(parent, listing));
    if (blocker) {
      const message = `not started, because ${basename(blocker.path)} did not succeed`;
      for (const run of held) await this.#end(run, { cause: "cancelled", message });
    } else if (releases && unfinished.length === 0) {
      for (const { job } of held.slice(0, Math.max(0, max_parallel - (live.length - held.length)))) {
        await callApi("PATCH", `${this.#jobs}/${job}`, releasePatch(queue));
        this.notice(`started ${job}`);
      }
    }
    for (const run of live) {
      const message = listing.job(run.job) && stuckPod(listing.pods(run.job), Date.now() / 1000 - placement_seconds);
      if (message) await this.#end(run, { cause: "lost", message });
    }
    return live.every(
      ({ job }) => listing.pods(job).filter(isRunning).length >= (listing.job(job)?.spec.parallelism ?? 0),
    );
  }

  #hasFailed(parent: DrivenRun, listing: Listing): boolean {
    const exit = this.#finalExit(parent);
    return exit ? !exit.succeeded : listing.isOver(parent.job);
  }

  #finalExit({ path }: DrivenRun): ExitRecord | undefined {
    const run = new RunFolder(join(this.dir, path));
    const exit = run.exit(run.latestAttempt());
    return exit?.next ? undefined : exit;
  }

  async #end(driven: DrivenRun, why: Pick<ExitRecord, "cause" | "message">): Promise<void> {
    const run = new RunFolder(join(this.dir, driven.path));
    const exit = { code: 1, time: Date.now() / 1000, ...why };
    if (!this.#finalExit(driven)) unlessDiskFails(() => run.setExit(run.latestAttempt(), exit));
    await callApi("DELETE", `${this.#jobs}/${driven.job}?propagationPolicy=Background`);
    this.notice(`ended ${driven.job}: ${why.message}`);
  }
}
