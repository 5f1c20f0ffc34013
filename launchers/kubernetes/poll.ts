import { toSeconds } from "../../schemas/duration.ts";
import { some } from "../../src/base/wording.ts";
import type { JobState } from "../../src/runs/launcher.ts";
import type { RunFolder } from "../../src/runs/store/folder.ts";
import { noteSubmitted } from "../remote/handle.ts";
import { runPath } from "../remote/paths.ts";
import { lookLocally, type Polled, readMirrors } from "../remote/polling.ts";
import { runFolderFunctions } from "../remote/shell-source.ts";
import { LinkError } from "../remote/ssh/transport.ts";
import { jobState } from "./job-state.ts";
import type { Kubectl } from "./kubectl.ts";
import { driverName, service } from "./manifests.ts";
import {
  endOf,
  isHeld,
  isRunning,
  type Listing,
  ofSubmissions,
  stuckPod,
  type WarningEvent,
  whyNotRunning,
} from "./objects.ts";
import { type JobRecord, jobOf, type KubernetesLogin } from "./submission.ts";

const MOST_TRIES = 3;

interface News {
  listing: Listing;
  warnings: WarningEvent[];
}

/** Finds out the state of a cluster's runs with one listing of Jobs, one of pods, at most one of events, and one command. */
export class Poller {
  constructor(
    private readonly login: KubernetesLogin,
    private readonly kubectl: Kubectl,
  ) {}

  async poll(runs: readonly RunFolder[]): Promise<JobState[]> {
    const local = runs.map((run) => lookLocally(run, jobOf, ({ submitted }) => submitted === true));
    const polled = local.filter((entry) => "mirror" in entry);
    if (polled.length === 0) return local as JobState[];
    const news = await this.#askKubernetes(polled);
    const checks = polled
      .filter(({ job }) => job.submitted && !news.listing.job(job.name))
      .map(({ job, mirror }) => `[[ -d $recipe_dir/${runPath(mirror.run.record)} ]] || send_text ${job.name} ''`);
    // A laptop's clock may be far from the cluster's.
    const questions = [runFolderFunctions(), 'send_text now "$(date +%s)"', ...checks];
    const [now, ...absent] = await readMirrors(polled, (lines) =>
      this.login.askQuickly("read the runs' files", [...questions, ...lines]),
    );
    const placedBefore = Number(`${now?.data}`) - toSeconds(this.login.cluster.placement_timeout);

    await this.#makeMissingServices(polled, news.listing);
    const doomed: string[] = [];
    const states = polled.map((entry): JobState => {
      const { job, mirror, submitting } = entry;
      if (submitting) return { phase: "pending", detail: "being submitted" };
      // The context may now mean another cluster, on which nothing is known of the run.
      if (absent.some(({ label }) => label[0] === job.name)) {
        return { phase: "unknown", detail: `${this.login.name} has neither its Job nor its folder` };
      }
      const state = stateOf(entry, news, placedBefore);
      const found = news.listing.job(job.name);
      if (found && !job.submitted && !isHeld(found)) noteSubmitted(mirror.run, { ...job, submitted: true });
      if (found && !endOf(found) && state.exit && state.exit !== mirror.exit) doomed.push(job.name);
      return state;
    });
    // These will never run, and would stay in the namespace or keep their GPUs.
    await this.kubectl.deleteJobs(doomed);
    for (const [index, { mirror }] of polled.entries()) {
      const { exit } = states[index] as JobState;
      if (exit) mirror.run.setExit(mirror.attempt, exit);
    }
    const inOrder = states.values();
    return local.map((entry) => ("mirror" in entry ? (inOrder.next().value as JobState) : entry));
  }

  /** A command that died after making its Jobs may not have made their Service, without which pods never meet. */
  async #makeMissingServices(polled: readonly Polled<JobRecord>[], listing: Listing): Promise<void> {
    const orphans = polled.filter(({ job, submitting }) => !job.submitted && !submitting && listing.job(job.name));
    if (orphans.length === 0) return;
    const services = [...new Set(orphans.map(({ job }) => job.submission))].map((submission) => {
      const owners = listing
        .jobsOf(submission)
        .map(({ metadata }) => ({ name: metadata.name, uid: `${metadata.uid}` }));
      return service(submission, owners);
    });
    // If the Service does exist, Kubernetes refuses this, which does no harm.
    await this.kubectl.attempt(["create", "--validate=false"], services);
  }

  async #askKubernetes(polled: readonly Polled<JobRecord>[]): Promise<News> {
    for (let tries = 1; ; tries++) {
      try {
        const listing = await this.kubectl.list(ofSubmissions(polled.map(({ job }) => job.submission)));
        const isShort = (name: string): boolean => {
          const job = listing.job(name);
          return Boolean(
            job &&
              !job.spec.suspend &&
              !endOf(job) &&
              listing.pods(name).filter(isRunning).length < (job.spec.parallelism ?? 1),
          );
        };
        const needsEvents = polled.some(({ job }) => isShort(job.name) || isShort(driverName(job.submission)));
        return { listing, warnings: needsEvents ? await this.kubectl.warnings() : [] };
      } catch (error) {
        if (!(error instanceof LinkError) || tries === MOST_TRIES) throw error;
        // The claim is reached through the same API server, and that connection already waits out an outage.
        await this.login.askQuickly("reach the claim", []);
      }
    }
  }
}

function stateOf(entry: Polled<JobRecord>, news: News, placedBefore: number): JobState {
  const { job, mirror } = entry;
  const pods = news.listing.pods(job.name);
  const state = jobState({
    name: job.name,
    job: news.listing.job(job.name),
    pods,
    warnings: news.warnings,
    heldFor: heldFor(entry, news),
    exit: mirror.exit,
    isBegun: mirror.isBegun,
    // A request may land on one attempt just as the next is opened.
    isCancelled: [mirror.attempt - 1, mirror.attempt].some(
      (attempt) => attempt >= job.attempt && mirror.run.stopRequest(attempt)?.reason === "cancelled",
    ),
    mayBeUnsubmitted: !job.submitted,
  });
  const message = state.phase === "pending" && stuckPod(pods, placedBefore);
  return message ? { phase: "ended", exit: { code: 1, time: Date.now() / 1000, cause: "lost", message } } : state;
}

function heldFor({ job, mirror }: Polled<JobRecord>, { listing, warnings }: News): string | undefined {
  const name = driverName(job.submission);
  const driver = listing.job(name);
  if (!driver || endOf(driver)) return undefined;
  const trouble = whyNotRunning(driver, listing.pods(name), warnings);
  if (trouble) return `the driver that should start it is not running, since ${trouble}`;
  const { after = [], sweep } = mirror.run.record;
  const awaited = [after.length > 0 && some(after.map(({ id }) => id)), (sweep || after.length === 0) && "its turn"];
  return `waiting for ${awaited.filter(Boolean).join(", and for ")}`;
}
