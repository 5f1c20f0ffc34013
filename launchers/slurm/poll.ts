import type { JobState } from "../../src/runs/launcher.ts";
import type { RunFolder } from "../../src/runs/store/folder.ts";
import { noteSubmitted } from "../remote/handle.ts";
import { runPath } from "../remote/paths.ts";
import {
  lookLocally,
  type Polled as PolledRun,
  readMirrors,
  submissionQuestions,
  unsubmitted,
} from "../remote/polling.ts";
import { runFolderFunctions } from "../remote/shell-source.ts";
import type { Part } from "../remote/ssh/parts.ts";
import { type JobRecord, jobOf, withId } from "./handle.ts";
import type { SlurmLogin } from "./login.ts";
import { loginNodeFunctions } from "./login.ts";
import { type JobFiles, QueueMemory } from "./queue-memory.ts";
import { type AskedJob, addressJobs, askHeartbeats, askWhy } from "./slurm-questions.ts";
import { findJobRow, hasEnded, isRevoked, jobState, parseRows } from "./slurm-state.ts";

type Polled = PolledRun<JobRecord>;

/** Finds out the state of a cluster's runs, from their files at every poll and from Slurm as seldom as it can. */
export class Poller {
  readonly queue = new QueueMemory();
  readonly #lastStates = new Map<string, JobState>();

  constructor(private readonly login: SlurmLogin) {}

  async poll(runs: readonly RunFolder[]): Promise<JobState[]> {
    const local = runs.map((run) => lookLocally(run, jobOf, ({ id }) => id !== undefined));
    const polled = local.filter((entry) => "mirror" in entry);
    const asksSlurm = polled.some(({ job }) => !job.id) || this.queue.isDue(polled.map(keyOf));
    const answers = polled.length > 0 ? await askCluster(this.login, polled, asksSlurm) : [];
    this.queue.noteFiles(polled.map(filesOf));
    const stateOf = asksSlurm ? await this.#fromSlurm(polled, answers) : (entry: Polled) => this.#fromFiles(entry);

    return local.map((entry, index) => {
      const run = runs[index] as RunFolder;
      // While the controller restarts, a job that was last seen alive is assumed to be still alive.
      const asBefore: JobState = {
        phase: this.#lastStates.get(run.dir)?.phase ?? "unknown",
        detail: this.queue.trouble,
      };
      const state = "mirror" in entry ? (stateOf(entry) ?? asBefore) : entry;
      if (state.exit && "mirror" in entry) run.setExit(entry.mirror.attempt, state.exit);
      this.#lastStates.set(run.dir, state);
      return { ...state, unguarded: jobOf(run)?.monitored === false };
    });
  }

  /** Between two queries to Slurm, a job counts as ended only if its own files say so. */
  #fromFiles(entry: Polled): JobState | undefined {
    const { job, mirror } = entry;
    const { exit, run } = mirror;
    if (exit && !exit.next) return { phase: "ended", exit };
    if (exit && exit.next !== "restart" && this.#lastStates.get(run.dir)?.phase === "running") {
      return { phase: "pending", detail: `job ${job.id} is being requeued` };
    }
    if (!exit && this.queue.hasBegunSince(keyOf(entry))) return { phase: "running", detail: `job ${job.id}` };
    return this.#lastStates.get(run.dir);
  }

  /** The function gives undefined where the state depends on a Slurm that does not answer. */
  async #fromSlurm(
    polled: readonly Polled[],
    answers: readonly Part[],
  ): Promise<(entry: Polled) => JobState | undefined> {
    const said = (kind: string): Part[] => answers.filter(({ label }) => label[0] === kind);
    const ids = new Map(said("id").map(({ label, data }) => [`${label[1]} ${label[2]}`, `${data}`]));
    for (const entry of polled) {
      const printed = entry.job.id ? undefined : ids.get(`${entry.job.submission} ${entry.job.part}`);
      if (!printed) continue;
      entry.job = withId(entry.job, printed);
      if (!entry.submitting) noteSubmitted(entry.mirror.run, entry.job);
    }

    const [queue] = said("queue");
    const failed = queue && queue.label[1] !== "0" && !queue.data.includes("Invalid job id");
    const trouble = failed ? `Slurm does not answer: ${queue.data}` : undefined;
    const rows = parseRows(`${queue?.data ?? ""}`);
    this.queue.noteAnswer(trouble);

    const open = polled.filter(({ job, mirror: { exit } }) => job.id !== undefined && (!exit || exit.next));
    const isOutOfSight = ({ job }: Polled): boolean => trouble !== undefined || isRevoked(findJobRow(job, rows));
    const isGone = ({ job }: Polled): boolean => {
      const row = findJobRow(job, rows);
      return !trouble && (!row || hasEnded(row));
    };
    const beating = await askHeartbeats(this.login, open.filter(isOutOfSight).map(asked));
    const { history, blockers, logs } = await askWhy(this.login, open.filter(isGone).map(asked));
    const submissions = new Map(said("submission").map(({ label, data }) => [label[1], `${data}`]));

    return ({ job, mirror }) => {
      const { run, attempt, exit } = mirror;
      if (!job.id) return unsubmitted(mirror, submissions.get(job.submission));
      if (beating.has(runPath(run.record))) return { phase: "running", detail: trouble ?? `job ${job.id}` };
      if (trouble && (!exit || exit.next)) return undefined;
      return jobState({
        id: job.id,
        row: findJobRow(job, rows) ?? findJobRow(job, history),
        exit,
        cancelled: (run.stopRequest(attempt)?.reason ?? "stalled") !== "stalled",
        blocker: blockers.get(job.submission),
        log: logs.get(runPath(run.record)),
      });
    };
  }
}

const keyOf = ({ mirror, job }: Polled): string => `${mirror.run.dir} ${job.submission}`;

const asked = ({ job, mirror }: Polled): AskedJob => ({
  job,
  path: runPath(mirror.run.record),
  attempt: mirror.attempt,
});

function filesOf(entry: Polled): JobFiles {
  const { attempt, isBegun, exit, run } = entry.mirror;
  const isLeaving = (exit?.next ?? "restart") !== "restart" || run.stopRequest(attempt) !== undefined;
  return { key: keyOf(entry), attempt, isBegun, isLeaving };
}

/** Slurm is asked first and the files are read after, so that nothing is missing from a job that has ended. */
function askCluster(login: SlurmLogin, polled: readonly Polled[], asksSlurm: boolean): Promise<Part[]> {
  const unheard = polled.filter(({ job }) => !job.id);
  const ofSlurm = [
    ...addressJobs(polled.map(({ job }) => job)),
    ...submissionQuestions(unheard),
    ...new Set(unheard.map(({ job }) => `send_ids ${job.submission}`)),
    "send_queue",
  ];
  return readMirrors(polled, (lines, isFirst) =>
    asksSlurm && isFirst
      ? login.ask("ask about the jobs", [loginNodeFunctions(), ...ofSlurm, ...lines])
      : login.askQuickly("read the jobs' files", [runFolderFunctions(), ...lines]),
  );
}
