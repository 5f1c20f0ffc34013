/** Administrators ban tools that ask the controller much more often than this. */
const LONGEST_PAUSE_MILLISECONDS = 30_000;
const FIRST_PAUSE_MILLISECONDS = 2000;

/** What a job's own files say. */
export interface JobFiles {
  key: string;
  attempt: number;
  isBegun: boolean;
  /**
   * Whether the job has asked to be requeued or has been asked to stop, so that its state in Slurm is about to change.
   */
  isLeaving: boolean;
}

/** When Slurm was last asked and what the jobs' files said then, so that a follower can read those in between and leave the controller alone. */
export class QueueMemory {
  /** Why Slurm gave no answer, if it gave none. */
  trouble: string | undefined;
  #filesThen = new Map<string, JobFiles>();
  #filesNow = new Map<string, JobFiles>();
  #askedAt = Number.NEGATIVE_INFINITY;
  #pause = FIRST_PAUSE_MILLISECONDS;

  /** Pending jobs are queried at growing intervals, since only Slurm knows why they are waiting. */
  isDue(keys: readonly string[], now = performance.now()): boolean {
    const files = keys.map((key) => ({ before: this.#filesThen.get(key), latest: this.#filesNow.get(key) }));
    const isNews = ({ before, latest }: (typeof files)[number]): boolean =>
      !before || (latest?.isLeaving === true && !(before.isLeaving && before.attempt === latest.attempt));
    if (files.some(isNews)) {
      this.#pause = FIRST_PAUSE_MILLISECONDS / 2;
      return true;
    }
    const areAllRunning = files.every(({ latest }) => latest?.isBegun && !latest.isLeaving);
    return now - this.#askedAt >= (areAllRunning ? LONGEST_PAUSE_MILLISECONDS : this.#pause);
  }

  noteAnswer(trouble: string | undefined, now = performance.now()): void {
    [this.trouble, this.#askedAt] = [trouble, now];
    this.#filesThen = new Map(this.#filesNow);
    this.#pause = Math.min(2 * this.#pause, LONGEST_PAUSE_MILLISECONDS);
  }

  noteFiles(files: readonly JobFiles[]): void {
    this.#filesNow = new Map(files.map((each) => [each.key, each]));
  }

  /** Whether the job has begun an attempt since Slurm was last asked about it. */
  hasBegunSince(key: string): boolean {
    const [before, latest] = [this.#filesThen.get(key), this.#filesNow.get(key)];
    return latest?.isBegun === true && !(before?.isBegun && before.attempt === latest.attempt);
  }
}
