// What must hold under any sequence of faults. Each rule compares the records with what really happened in the models,
// and none looks at the core's state. Each exception is a case that no supervisor could tell apart or survive.
import type { Attempt } from "./folder.ts";
import { LONGEST_TICK_SECONDS } from "./supervisor.ts";
import type { World } from "./world.ts";

export class Violation extends Error {
  constructor(
    readonly invariant: number | "liveness",
    message: string,
  ) {
    super(`invariant ${invariant}: ${message}`);
  }
}

const FORCED = ["cancel --force", "Ctrl-C twice"];
const CANCELS = ["scancel", "cancel", "Ctrl-C", ...FORCED];
const PREEMPTIONS = ["preemption", "preemption with grace", "outside requeue", "eviction"];
const LOSSES = ["node lost", "eviction without grace"];
const INTERRUPTIONS = [...PREEMPTIONS, ...LOSSES];
const TIMEOUTS = ["warning", "time limit"];
const KILLS = ["supervisor killed", "killed by Slurm", "killed with its pod"];
/** After these, a Kubernetes Job makes no more pods. */
const JOB_ENDINGS = ["Job deleted", "pod out of memory", "ended with its Job"];
const DESERTIONS = ["launcher killed", "resume --force"];
const DISK = ["disk full", "disk read-only"];
const CONTROLLER = ["controller silent", "controller flaky", "controller away for long"];
const FREEZES = ["supervisor frozen", "machine frozen"];
const DISTURBANCES = [...CANCELS, ...INTERRUPTIONS, ...TIMEOUTS, ...DESERTIONS, ...JOB_ENDINGS];

/** What must have happened for a record to give each cause. `lost` also stands for a cause that could not be learned. */
const CAUSES = {
  cancelled: CANCELS,
  timeout: TIMEOUTS,
  // A pod cannot tell the TERM of an eviction from that of its Job's end.
  preempted: [...PREEMPTIONS, ...JOB_ENDINGS],
  lost: [
    "workers abandoned",
    "disk read-only",
    "placement timeout",
    ...LOSSES,
    ...KILLS,
    ...DESERTIONS,
    ...JOB_ENDINGS,
  ],
};

/** Ten minutes each for the callbacks and for the scheduler, one for the cause, and a merged tick after each. */
const RELEASE_SECONDS = 1260 + 3 * LONGEST_TICK_SECONDS;
const SHUT_OUT_SECONDS = 3;
/** The longest that Kubernetes takes to give up on a node and to replace its pod, and a minute for that to start. */
const REPLACEMENT_SECONDS = 1000;

export class Invariants {
  #checkedRecords: unknown[] = [];
  #checkedWorkers: unknown;
  #checkedAttempts = 1;
  /** Since when the run has been shown as running without a supervisor. */
  #idleSince: number | undefined;
  #shown: { attempt: Attempt; state: string } | undefined;

  constructor(private readonly world: World) {}

  afterStep(): void {
    const { attempts, latest } = this.world.folder;
    for (const attempt of attempts) {
      if (attempt.exit !== this.#checkedRecords[attempt.number]) this.#checkRecord(attempt);
      if (attempt.supervisor?.isAlive && attempt.supervisor.attempt === attempt) this.#checkHolder(attempt);
    }
    if (latest.workers && latest.workers !== this.#checkedWorkers) this.#checkStart(latest);
    this.#checkNewAttempt();
    this.#checkReaders();
    this.#checkShownRunning();
    this.#checkCheckpoints();
  }

  atEnd(): void {
    const { platform, folder } = this.world;
    if (!platform.isOver) throw new Violation("liveness", "the job never ended");
    // 7. A run with a missing or outdated record can still be shown as ended, which resume and clean ask for.
    if (!platform.finalState()) throw new Violation(7, "the job is over, but the run is not shown as ended");
    this.#checkWorkCounts(folder.latest);
    this.#checkGoesOn(folder.latest);
    this.#checkCancelShows(folder.latest);
    this.#checkDependent();
  }

  #checkRecord(attempt: Attempt): void {
    const { world } = this;
    const { exit, workers, supervisor, recordedBy } = attempt;
    const wasResumes = this.#checkedRecords[attempt.number] && attempt !== world.folder.latest;
    this.#checkedRecords[attempt.number] = exit;
    if (!exit || recordedBy === "resume") return;
    const saw = (kinds: string[]) => world.saw(kinds, supervisor) || world.saw(kinds, recordedBy);

    // 3. An attempt that has been taken over changes no record.
    if (wasResumes && !world.folder.attempts[attempt.number + 1].isAutomatic) {
      throw new Violation(3, "a record was replaced after the run had been taken over");
    }
    // 1. `succeeded` means that the work was done and every callback passed.
    // Exception: a program that reports nothing, and exits 0 on a TERM that only the tasks got, while Slurm cannot be asked.
    const isBlind = !world.program.reports && saw(["preemption with grace"]) && world.saw(CONTROLLER);
    if ((exit.succeeded || exit.outcome?.state === "succeeded") && !this.#deservesSuccess(attempt) && !isBlind) {
      throw new Violation(1, "the run is recorded as succeeded, but its work was not done or did not pass");
    }
    // 2. The record gives the true cause.
    if (Boolean(exit.succeeded) !== (exit.outcome?.state === "succeeded")) {
      throw new Violation(2, "readers and dependent jobs are told different outcomes");
    }
    const endedByItself =
      !workers || (workers.fate !== "signalled" && workers.fate !== "saved" && workers.fate !== "lost");
    const isTrue =
      exit.cause === "exited" ? endedByItself || workers.hasNaN || exit.stop !== undefined : saw(CAUSES[exit.cause]);
    // Exception: without the scheduler's account, a signal's sender is not known, nor whether a node was lost.
    const isUnknowable =
      saw(DISTURBANCES) &&
      world.saw(exit.cause === "lost" ? CONTROLLER : ["controller away for long"]) &&
      exit.cause !== "cancelled";
    if (!isTrue && !isUnknowable) throw new Violation(2, `the record gives the cause "${exit.cause}", which is untrue`);
    // 4. Workers that an interruption has ended use up neither a restart nor a retry.
    const wasInterrupted = !endedByItself && !workers.hasNaN && exit.stop?.reason !== "stalled";
    if (wasInterrupted && (exit.next === "restart" || exit.next === "retry") && !isUnknowable) {
      throw new Violation(4, `an interruption used up a ${exit.next}`);
    }
    if (exit.stop?.reason === "stalled" && !this.#wasSilent(attempt)) {
      throw new Violation(2, "a run that was making progress is recorded as stalled");
    }
  }

  #deservesSuccess({ workers }: Attempt): boolean {
    const { flaw } = this.world.program;
    return (
      Boolean(workers?.isWorkDone) && !workers?.hasNaN && flaw !== "failing last check" && flaw !== "hanging callback"
    );
  }

  #wasSilent({ workers }: Attempt): boolean {
    const { program, policy } = this.world;
    const isLate =
      policy.startTimeout !== undefined && (!program.reports || program.startSeconds > policy.startTimeout);
    return isLate || workers?.fate === "hung" || Boolean(workers?.hasVanished || workers?.isUnkillable);
  }

  /** An attempt whose supervisor is alive, and so holds the allocation. */
  #checkHolder({ supervisor, workers, number }: Attempt): void {
    const { clock, folder } = this.world;
    if (!supervisor || !workers) return;
    // 5. When the workers are gone the allocation is released. Time for which the supervisor is frozen does not count.
    const awakeSince = (time: number) => clock.now - Math.max(time, supervisor.frozenUntil);
    if (workers.goneAt !== undefined && awakeSince(workers.goneAt) > RELEASE_SECONDS) {
      throw new Violation(5, "the workers are long gone, and the allocation is still held");
    }
    // 3. An attempt shuts out the one before it.
    const successor = number + 1 < folder.attempts.length ? folder.attempts[number + 1].supervisor : undefined;
    if (successor && workers.isAlive && awakeSince(successor.startedAt) > SHUT_OUT_SECONDS) {
      throw new Violation(3, "the workers go on although a later attempt has taken over the run");
    }
  }

  /** Workers have just been started. */
  #checkStart(attempt: Attempt): void {
    const { world } = this;
    const { folder, policy, cancelledAt } = world;
    const { workers, number } = attempt;
    this.#checkedWorkers = workers;
    const before = folder.attempts.slice(0, number);
    // 3. A run folder never has two live writers.
    if (before.some((each) => each.workers?.isAlive)) throw new Violation(3, "two attempts have live workers");
    // 4. A cancelled run never goes on, nor does one that failed a callback, and the limits are kept.
    if (cancelledAt !== undefined && workers?.isAlive) throw new Violation(4, "workers started after a cancel");
    if (!attempt.isAutomatic) return;
    if (before.at(-1)?.workers?.hasNaN) throw new Violation(4, "the run went on after a callback had failed");
    // Exception: an attempt whose record could not be written is not counted.
    const own = before.slice(before.findLastIndex(({ isAutomatic }) => !isAutomatic));
    const limits = { requeue: policy.maxRequeues, restart: policy.maxRestarts, retry: policy.maxRetries };
    const next = own.at(-1)?.exit?.next;
    if (next && own.filter(({ exit }) => exit?.next === next).length > limits[next]) {
      throw new Violation(4, `the limit on each ${next} was exceeded`);
    }
    // 6. A resume never starts from an earlier step than the newest good checkpoint.
    if (workers && workers.startStep < folder.bestStep) throw new Violation(6, "an attempt started from an old step");
  }

  /** 4. A cancelled run gets no new attempt. */
  #checkNewAttempt(): void {
    const { folder, cancelledAt } = this.world;
    if (folder.attempts.length === this.#checkedAttempts) return;
    this.#checkedAttempts = folder.attempts.length;
    // Exception: scancel leaves no request in the run's folder, so the supervisor learns of it late.
    if (cancelledAt === undefined || this.world.saw(["scancel"])) return;
    throw new Violation(4, "a cancelled run got a new attempt");
  }

  /** 2. A cancel that ends a run before it can record its end is still shown as the cause. */
  #checkCancelShows({ exit }: Attempt): void {
    const { world } = this;
    const state = world.platform.finalState();
    if (!world.saw(["cancel", "cancel --force"]) || world.cancelledAt === undefined || (exit && !exit.next)) return;
    if (state !== "cancelled") throw new Violation(2, `the run was cancelled, but is shown as ${state}`);
  }

  /** 2. Once a reader has been shown how an attempt ended, every later reader is shown the same. */
  #checkReaders(): void {
    const { platform, folder } = this.world;
    const shown = this.#shown?.attempt === folder.latest || folder.latest.isAutomatic ? this.#shown : undefined;
    const state = platform.finalState();
    if (shown && state !== shown.state)
      throw new Violation(2, `the run was ${shown.state}, and is now ${state ?? "live"}`);
    if (!shown) this.#shown = state ? { attempt: folder.latest, state } : undefined;
  }

  /** 2. A run that has no supervisor is not shown as running for long. */
  #checkShownRunning(): void {
    const { world } = this;
    const seconds = world.clock.now - (this.#idleSince ?? world.clock.now);
    const isIdle = !world.supervisor?.isAlive && world.platform.isShownRunning?.();
    this.#idleSince = isIdle ? (this.#idleSince ?? world.clock.now) : undefined;
    // Exception: Kubernetes lists a pod as running while its workers cannot be killed.
    if (!isIdle || seconds <= REPLACEMENT_SECONDS || world.saw(["unkillable workers"])) return;
    // Exception: a replacement pod cannot know that a run has ended if its record could not be written.
    if (world.saw(["record not written"])) return;
    throw new Violation(2, "the run has long had no supervisor, and is still shown as running");
  }

  /** 6. The newest good checkpoint is never lost, and workers that are saving one get their time for it. */
  #checkCheckpoints(): void {
    const { world } = this;
    const { folder, policy } = world;
    const { workers, supervisor } = folder.latest;
    if (folder.resumeStep() < folder.bestStep) throw new Violation(6, "the newest good checkpoint is gone");
    if (workers?.cutShortAt === undefined || !workers.stopping || workers.hasNaN) return;
    // The grace runs from the request, which may reach the workers later.
    const askedAt = Math.min(workers.stopping.at, world.cancelledAt ?? Number.POSITIVE_INFINITY);
    const mayKill = world.saw([...FORCED, ...DESERTIONS, ...FREEZES], supervisor) || this.#wasSilent(folder.latest);
    if (workers.cutShortAt - askedAt < policy.graceSeconds - 0.5 && !mayKill) {
      throw new Violation(6, "the workers were killed while they still had time to save");
    }
  }

  /** 1. Work that was done and passed is `succeeded`. */
  #checkWorkCounts(attempt: Attempt): void {
    const { world } = this;
    const saw = (kinds: string[]) => world.saw(kinds, attempt.supervisor);
    if (!this.#deservesSuccess(attempt) || world.platform.finalState() === "succeeded") return;
    // Exception: the supervisor was killed between the work's end and its record, or nothing at all could be written.
    if ((saw(KILLS) && attempt.recordedBy !== attempt.supervisor) || world.saw(["disk read-only"])) return;
    // Exception: a forced cancel does not wait for the callbacks, and neither does a run whose launcher was killed.
    if (saw(FORCED) || (saw(["launcher killed"]) && world.program.flaw === "slow callback")) return;
    // Exception: a program that reports nothing may exit 0 in answer to a signal, so its exit 0 near one proves nothing.
    if (!world.program.reports && (saw(DISTURBANCES) || attempt.exit?.stop?.reason === "stalled")) return;
    throw new Violation(1, `the work was done and passed, but the run is ${world.platform.finalState()}`);
  }

  /** 4. A run that is preempted, loses a node, or saves at its time limit, goes on wherever the scheduler allows it. */
  #checkGoesOn({ workers, supervisor, number, exit }: Attempt): void {
    const { world } = this;
    const { platform, policy, folder, program } = world;
    const saw = (kinds: string[]) => world.saw(kinds, supervisor);
    if (!platform.scheduler?.allowsRequeue || world.saw(CANCELS) || workers?.hasNaN) return;
    if (exit?.stop?.reason === "stalled" && exit.cause === "exited") return;
    const wasCutShort = !workers || workers.fate === "signalled" || workers.fate === "saved" || workers.fate === "lost";
    const hasSavedProgress = workers?.fate === "saved" && workers.step > workers.startStep && program.reports;
    const isOwed = saw(TIMEOUTS) ? hasSavedProgress && exit?.code === 75 : saw(INTERRUPTIONS) && wasCutShort;
    const requeues = folder.attempts.slice(0, number).filter((each) => each.exit?.next === "requeue").length;
    if (!isOwed || requeues >= policy.maxRequeues) return;
    // Exception: the next attempt cannot be made on a broken disk, or asked for without a supervisor or a controller.
    if (world.saw([...DISK, "supervisor killed", "controller away for long"])) return;
    // Exception: Kubernetes makes no new pods for a Job that has ended, and the new pods may never all be placed.
    if (world.saw(["Job deleted", "pod out of memory"])) return;
    if (world.saw(["placement timeout"]) && world.saw(["no room", "node lost", "unkillable workers"])) return;
    // Exception: Slurm does not requeue a job that it has timed out, and leaves it only half a minute to ask.
    if (saw(["time limit"]) && saw(["killed by Slurm"])) return;
    throw new Violation(4, "the run was interrupted, and did not go on");
  }

  /** 2. A dependent job starts if the run has succeeded, and only then. */
  #checkDependent(): void {
    const { world } = this;
    const { dependent, allowsRequeue } = world.platform.scheduler ?? {};
    const hasSucceeded = world.platform.finalState() === "succeeded";
    // Without a record the job that Slurm starts refuses to run, as `findBlocker` has it.
    if (dependent === "started" && !hasSucceeded && world.folder.latest.exit && !world.saw(["record not written"])) {
      throw new Violation(2, "a dependent job started although the run has not succeeded");
    }
    if (dependent !== "cancelled" || !hasSucceeded) return;
    // Exception: Slurm cancels the dependents of a job that was cancelled or killed, or that it ends and cannot requeue.
    if (world.saw([...CANCELS, ...KILLS, "controller away for long"]) || !allowsRequeue) return;
    // Exception: the time limit struck so late that the supervisor had finished before its TERM arrived.
    if (world.saw(["time limit"], world.supervisor) && !world.supervisor?.sawTerm) return;
    throw new Violation(2, "the run has succeeded, but the job that waits for it was cancelled");
  }
}
