import { join } from "node:path";
import type { ResumeRecord } from "../../../schemas/checkpoint.ts";
import type { EventOf } from "../../../schemas/events.ts";
import type { Plan } from "../../../schemas/plan.ts";
import { UsageError } from "../../base/errors.ts";
import type { Host } from "../../base/host.ts";
import { localHost } from "../../base/local-host.ts";
import { some } from "../../base/wording.ts";
import { type Candidate, trainerCandidates } from "../../training/resuming.ts";
import { readRewinds, superseding } from "../../training/rewinds.ts";
import { trainingOf } from "../../training/training-plan.ts";
import { EventReader } from "../events/event-reader.ts";
import type { Launcher } from "../launcher.ts";
import type { RunFolder } from "../store/folder.ts";
import { canResumeFrom, folderOf, latestReports, type Report, reportedCandidate } from "./reported.ts";

/** What a new attempt will continue from. The worker refuses to start from an earlier step. */
export interface ResumePoint {
  record: ResumeRecord;
  /** The plan under which the checkpoint was made, or the latest if there is none. */
  plan: Plan;
  /** Completes "resumes from". */
  origin: string;
  /** What was passed over, and why. */
  notes: string[];
}

interface Wish {
  /** The number of the attempt that is to start. */
  attempt: number;
  fromStep?: number | undefined;
  /** With `fromStep`, take a checkpoint of the user's own program although it has changed since it was reported. */
  force?: boolean | undefined;
  failedAtStep?: number | undefined;
}

interface Skipped {
  name: string;
  reason: string;
  lost: boolean;
}

/** Chooses the newest intact checkpoint that was saved before any failed check, or the one that the user asks for. */
export async function resumePoint(run: RunFolder, launcher: Launcher, wish: Wish): Promise<ResumePoint> {
  const { attempt, fromStep, failedAtStep = Number.POSITIVE_INFINITY } = wish;
  const latest = run.plan();
  const isTrainer = trainingOf(latest) !== undefined;
  const { host, dir } = await launcher.home(run);
  const attaches = latest.task?.kind !== "command" && latest.task?.attach === true;
  const earlier = await readRewinds(localHost, run.dir);
  const everReported = latestReports(run);
  const reports = everReported.filter((report) => canResumeFrom(report, earlier));
  const candidates = (
    isTrainer
      ? await trainerCandidates(host, dir, run.id)
      : reports.map((report) => reportedCandidate(host, dir, report))
  ).filter(({ attempt: saver = attempt, step }) => !superseding(earlier, { attempt: saver, step }));

  const isWanted = ({ step }: { step: number }) => (fromStep === undefined ? step < failedAtStep : step === fromStep);
  const wanted = candidates.filter(isWanted);
  const { intact, skipped } = await firstIntact(wanted);
  const changed = intact || isTrainer ? undefined : wanted.find((_, index) => skipped[index]?.lost);
  const accepted = wish.force && fromStep ? changed : undefined;
  const chosen = intact ?? accepted;
  const advice = changed ? adviceOnChanged(changed) : "";
  const step = chosen?.step ?? 0;
  const failed = wish.failedAtStep !== undefined;
  if (!chosen && fromStep) throw await noSuchStep(run, fromStep, candidates, skipped, advice);
  if (!chosen && fromStep === undefined) {
    const takesUnreported = !isTrainer && everReported.length === 0 && !(attaches && firstFit(run));
    if (takesUnreported && (await host.list(join(dir, "checkpoints"))).length > 0) {
      return unreportedPoint(latest, earlier, failed);
    }
    const [newest] = reports.filter(isWanted);
    const folder = newest && !isTrainer ? folderOf(dir, newest) : join(dir, "checkpoints");
    const problems = [...skipped, ...(await oneFolderDeeper(host, folder, reports))];
    // A first save that was cut short is no loss, and a program of the user's may remove its checkpoints.
    if (problems.some(({ lost }) => lost) || (isTrainer && newest)) {
      const tooLate = candidates.filter((candidate) => !isWanted(candidate));
      const reason = `it was not saved before the check that failed at step ${failedAtStep}`;
      throw noneUsable(run, folder, [...tooLate.map(({ name }) => ({ name, reason })), ...problems], advice);
    }
  }

  const goesBack = failed || fromStep !== undefined;
  const later = goesBack ? await stepsThatExist(candidates.filter((candidate) => candidate.step > step)) : [];
  const notes = accepted
    ? [`warning: ${accepted.name} has changed since it was reported, so it may hold another step, or be damaged`]
    : skipped.slice(0, 5).map(({ name, reason }) => `skipped the checkpoint ${name}: ${reason}`);
  if (later.length > 0) {
    notes.push(`the checkpoints of later steps (${some(later.map(String), 8)}) are kept, but are superseded`);
  }
  if (chosen && step >= failedAtStep) notes.push(`warning: a check had already failed at step ${failedAtStep}`);
  const beforeFailure = `before the check that failed at step ${failedAtStep}`;
  let origin = chosen ? `step ${step}` : "the start";
  const path = attaches
    ? reports.find((report) => report.name === chosen?.name && report.step === step)?.path
    : undefined;
  if (path) origin += ` (${path})`;
  if (fromStep === undefined && failed) {
    origin += chosen ? `, the last checkpoint ${beforeFailure}` : `, since it has no checkpoint from ${beforeFailure}`;
  } else if (fromStep === undefined && !chosen) {
    origin += ", since it has no checkpoint";
  }
  if (attaches && !chosen) notes.push(noteOnOwnCheckpoint(firstFit(run)));
  return {
    record: {
      step,
      checkpoint: chosen?.name ?? null,
      rewinds: goesBack ? [...earlier, { attempt, step }] : earlier,
      ...(accepted && { changed: true }),
    },
    plan: chosen ? run.plan(chosen.attempt) : latest,
    origin,
    notes,
  };
}

/** How the first attempt's first fit began, if a Trainer was attached to. */
function firstFit(run: RunFolder): EventOf<"train_start"> | undefined {
  for (const event of new EventReader(run.eventsFile(0)).read()) {
    if (event.type === "train_start") return event.fit === undefined ? undefined : event;
  }
  return undefined;
}

/** With nothing of the run's to load, `attach` leaves the choice to the program. */
function noteOnOwnCheckpoint(start: EventOf<"train_start"> | undefined): string {
  return start?.resumed_from
    ? `the program starts from a checkpoint of its own choice, which was ${start.resumed_from} (step ${start.step})`
    : "a checkpoint that the program finds by itself, and that the run does not know of, would still be loaded";
}

async function firstIntact(candidates: readonly Candidate[]): Promise<{ intact?: Candidate; skipped: Skipped[] }> {
  const skipped: Skipped[] = [];
  for (const candidate of candidates) {
    const defect = await candidate.defect();
    const reason = defect?.reason ?? (await candidate.damage?.());
    if (reason === undefined) return { intact: candidate, skipped };
    skipped.push({ name: candidate.name, reason, lost: defect?.lost ?? true });
  }
  return { skipped };
}

async function stepsThatExist(candidates: readonly Candidate[]): Promise<number[]> {
  const defects = await Promise.all(candidates.map((candidate) => candidate.defect()));
  return [...new Set(candidates.filter((_, index) => !defects[index]).map(({ step }) => step))].sort((a, b) => a - b);
}

/** The worker offers such a program the newest entry of the folder, and nothing says which step that holds. */
function unreportedPoint(plan: Plan, rewinds: ResumeRecord["rewinds"], failed: boolean): ResumePoint {
  const doubt =
    "warning: that may have been saved after the failed check. Move it away if so, or start again with --from-step 0";
  return {
    record: { step: 0, checkpoint: null, rewinds },
    plan,
    origin: "the newest entry in its checkpoints folder, whose step the program did not report",
    notes: failed ? [doubt] : [],
  };
}

/** A careless copy or restore leaves the checkpoints in a folder of their own. */
async function oneFolderDeeper(host: Host, folder: string, reports: readonly Report[]): Promise<Skipped[]> {
  const names = new Set(reports.map(({ name }) => name));
  const found = (await host.list(folder))
    .map(({ path }) => path.split("/"))
    .filter(([outer = ""]) => !outer.startsWith(".") && !names.has(outer))
    .filter(([, name = "", ...within]) => names.has(name) || within.join("/") === "weights/metadata.json")
    .map((parts) => parts.slice(0, 2).join("/"));
  return [...new Set(found)].map((name) => ({ name, reason: `it lies one folder deeper than ${folder}`, lost: true }));
}

function listed(skipped: readonly Omit<Skipped, "lost">[]): string {
  const lines = skipped.map(({ name, reason }) => `\n  ${name}: ${reason}`);
  // The end of the list is kept, since it names what can be fixed.
  return (lines.length > 20 ? [...lines.slice(0, 10), "\n  ...", ...lines.slice(-10)] : lines).join("");
}

function adviceOnChanged({ name, step }: Candidate): string {
  return (
    `\nIf the program wrote a whole checkpoint over ${name} and was killed before it reported that, ` +
    `--from-step ${step} --force takes it as it is. Save each checkpoint under a new name to avoid this.`
  );
}

function noneUsable(
  run: RunFolder,
  folder: string,
  skipped: readonly Omit<Skipped, "lost">[],
  advice: string,
): UsageError {
  const gone = run.record.cleaned ? " `recipe clean` removed them." : ` ${folder} holds none of them.`;
  return new UsageError(
    `${run.id} has saved checkpoints, but none is usable.${listed(skipped) || gone}\n` +
      `Nothing was changed. Restore one, or start again with --from-step 0, or as a new run: recipe rerun ${run.id}${advice}`,
  );
}

async function noSuchStep(
  run: RunFolder,
  step: number,
  candidates: readonly Candidate[],
  skipped: readonly Skipped[],
  advice: string,
): Promise<UsageError> {
  const steps = await stepsThatExist(candidates.filter((candidate) => candidate.step !== step));
  const others = steps.length > 0 ? `It has checkpoints of these steps: ${steps.join(", ")}.` : "It has no other.";
  return new UsageError(
    `${run.id} has no usable checkpoint of step ${step}.${listed(skipped)}\n` +
      `${others} --from-step 0 starts again from the beginning.${advice}`,
  );
}
