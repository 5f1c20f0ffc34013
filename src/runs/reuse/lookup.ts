// Finds the runs that have a stage's identity, without opening every run of the project.
import { appendFileSync, readFileSync } from "node:fs";
import { dirname, join, relative, resolve } from "node:path";
import { isDeepStrictEqual } from "node:util";
import type { Identity } from "../../../schemas/pipeline.ts";
import type { Plan } from "../../../schemas/plan.ts";
import { isRecipeError } from "../../base/errors.ts";
import { makeFolder } from "../../base/make-folder.ts";
import { unlessMissing } from "../../base/missing.ts";
import { digestOf } from "../../pipeline/identity.ts";
import { RunFolder } from "../store/folder.ts";
import { lineageOf, pipelinesDir } from "../store/pipelines.ts";

const fileOf = (runsDir: string, identity: Identity): string =>
  join(pipelinesDir(runsDir), "stages", digestOf(identity));

export function noteStageRun(runsDir: string, run: RunFolder): void {
  const file = fileOf(runsDir, identityOf(run) as Identity);
  makeFolder(dirname(file));
  // The line break comes first, so that a line which a full disk cut short does not spoil the next.
  appendFileSync(file, `\n${relative(runsDir, run.dir)}`);
}

/** Judging a run asks for its plan many times, and an attempt's plan never changes. */
class Candidate extends RunFolder {
  readonly #plans: Plan[] = [];

  override plan(attempt = this.latestAttempt()): Plan {
    this.#plans[attempt] ??= super.plan(attempt);
    return this.#plans[attempt];
  }
}

/** Newest first. */
export function runsWithIdentity(runsDir: string, identity: Identity): RunFolder[] {
  const lines = unlessMissing(() => readFileSync(fileOf(runsDir, identity), "utf8").split("\n")) ?? [];
  const runs = lines.toReversed().flatMap((line) => (line === "" ? [] : new Candidate(resolve(runsDir, line))));
  return runs.filter((run) => isDeepStrictEqual(identityOf(run), identity));
}

/** Undefined for a run that is no stage, is gone or cannot be read. */
export function identityOf(run: RunFolder): Identity | undefined {
  try {
    return lineageOf(run).identity;
  } catch (error) {
    if (!isRecipeError(error)) throw error;
    return undefined;
  }
}
