import { existsSync, statSync, truncateSync } from "node:fs";
import type { Progress } from "../../../schemas/search.ts";
import { EnvironmentError } from "../../base/errors.ts";
import { PythonProcess } from "../../python/python-process.ts";
import { writeRecord } from "../../runs/store/records.ts";
import type { SearchFolder } from "../folder.ts";
import { overrideFor } from "../space.ts";

/** Of the trials that reach a rung, the best one in this many goes on, and the next rung is this many times as far. */
export const REDUCTION_FACTOR = 3;

/** A search's Optuna study, which a Python process holds open, and our own account of its trials. */
export class Study {
  readonly progress: Progress;
  readonly #python: PythonProcess;

  constructor(
    private readonly search: SearchFolder,
    python: readonly string[],
  ) {
    this.progress = search.progress();
    this.#python = new PythonProcess(python, "search/__main__.py", "Optuna");
  }

  /** Takes the journal back to the last commit, and opens it. */
  async open(): Promise<void> {
    const { record, id } = this.search;
    const [journal, committed] = [this.search.path("journal"), this.progress.journal_bytes];
    const size = existsSync(journal) ? statSync(journal).size : 0;
    if (size < committed) {
      throw new EnvironmentError(`${journal} has lost part of the study. Restore it, or start a new search.`);
    }
    if (size > committed) truncateSync(journal, committed);
    const { space, seed, sampler, metric, study_name: name = id } = record;
    // Without this, trials that are chosen while others still run would all gather in one place.
    const spreading = sampler.name === "TPESampler" && record.max_parallel > 1 && { constant_liar: true };
    await this.#call("open", {
      ...{ journal, name, space, seed },
      sampler: { ...sampler, options: { ...spreading, ...sampler.options } },
      maximize: metric.mode === "max",
      reduction_factor: REDUCTION_FACTOR,
    });
  }

  /** How many points have been chosen, with those that were refused. */
  get size(): number {
    return this.progress.trials.length + this.progress.refused.length;
  }

  /** The next point, which the caller must add to the trials or to the refused ones. */
  async ask(): Promise<{ number: number; varied: string[] }> {
    const { space, grid } = this.search.record;
    const number = this.size;
    const point = grid?.[number];
    const fixed = point && Object.fromEntries(space.map(({ head }, at) => [head, point[at]?.slice(head.length + 1)]));
    const values = (await this.#call("ask", { number, fixed })) as (string | number)[];
    return { number, varied: space.map((dimension, at) => overrideFor(dimension, values[at] as string | number)) };
  }

  /** Whether a trial that had this value at a rung is to be pruned. */
  async isBehind(number: number, step: number, value: number, firstRung: number): Promise<boolean> {
    return (await this.#call("report", { number, step, value: String(value), first_rung: firstRung })) === true;
  }

  async tell(number: number, notes: Record<string, string>, value?: number): Promise<void> {
    await this.#call("tell", { number, notes, value });
  }

  /** Makes all that has happened since the last commit count, at once. */
  commit(): void {
    writeRecord(this.search.path("progress"), this.progress, { durable: true });
  }

  close(): void {
    this.#python.close();
  }

  async #call(name: string, args: object): Promise<unknown> {
    const answer = await this.#python.call<{ value: unknown; journal_bytes: number }>(name, args);
    this.progress.journal_bytes = answer.journal_bytes;
    return answer.value;
  }
}
