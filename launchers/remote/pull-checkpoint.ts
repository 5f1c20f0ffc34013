import { posix } from "node:path";
import * as z from "zod";
import type { EventOf, MonitoredMetric } from "../../schemas/events.ts";
import type { Dialog } from "../../src/base/dialog.ts";
import { UsageError } from "../../src/base/errors.ts";
import type { Host } from "../../src/base/host.ts";
import { type CheckpointFormat, readFolder } from "../../src/callbacks/checkpoints/folder.ts";
import { parseJson } from "../../src/config/json.ts";
import { eventsOf } from "../../src/runs/events/history.ts";
import { bestFirst } from "../../src/runs/monitored.ts";
import { latestReports, type Report } from "../../src/runs/resume/reported.ts";
import type { RunFolder } from "../../src/runs/store/folder.ts";
import { listCheckpoints } from "../../src/training/checkpoints.ts";
import { readRewinds, superseding } from "../../src/training/rewinds.ts";
import { trainingOf } from "../../src/training/training-plan.ts";
import { listRemote, type Root, staysInside } from "./remote-files.ts";
import type { RemoteHost } from "./ssh/host.ts";

interface Candidate extends Root {
  step: number;
  /** Whether its name marks it as the newest, as `-last` does. */
  last: boolean;
  /** The monitored metric, or else the validation loss. NaN if it is not known. */
  score: number;
  /** It was saved, but is now unfinished, damaged or gone. */
  isUnusable?: boolean;
}

/**
 * The complete checkpoint that is the newest, or the best by the metric that the program monitors, else by its
 * validation loss. Superseded ones do not count.
 */
export async function chooseCheckpoint(
  host: RemoteHost,
  dir: string,
  run: RunFolder,
  which: "best" | "last",
  dialog: Dialog,
): Promise<Root> {
  const events = trainingOf(run.plan()) ? [] : [...eventsOf(run)];
  const monitor = events.findLast((event) => event.type === "train_start")?.monitor;
  const validations = events.filter((event) => event.type === "validation");
  const saved = (await savedCheckpoints(host, dir, run, validations, monitor)).toSorted(
    (a, b) => a.step - b.step || Number(a.last) - Number(b.last),
  );
  const scored = saved.filter(({ score }) => Number.isFinite(score));
  // A `-last` saved between validations carries an earlier step's loss.
  const ranked = scored.toSorted(
    (a, b) => bestFirst(monitor?.mode)(a.score, b.score) || Number(a.last) - Number(b.last),
  );
  const preferred = which === "last" ? saved.toReversed() : ranked;
  const chosen = preferred.find(({ isUnusable }) => !isUnusable);
  if (chosen && preferred[0] && preferred[0].step !== chosen.step) {
    dialog.notice(
      `warning: ${preferred[0].path} is incomplete, damaged or gone on the cluster, so you get ${chosen.path}, from step ${chosen.step}.`,
    );
  }
  if (chosen) return chosen;
  const hasUsable = saved.some(({ isUnusable }) => !isUnusable);
  const lack = hasUsable ? `no checkpoint with a ${monitor?.name ?? "validation loss"}` : "no complete checkpoint";
  throw new UsageError(`${run.id} has ${lack}. Name the files instead: recipe pull ${run.id} 'checkpoints/**'`);
}

async function savedCheckpoints(
  host: RemoteHost,
  dir: string,
  run: RunFolder,
  validations: readonly EventOf<"validation">[],
  monitor: MonitoredMetric | undefined,
): Promise<Candidate[]> {
  if (trainingOf(run.plan())) {
    return (await listCheckpoints(host, dir)).map((checkpoint) => ({
      ...checkpoint,
      isUnusable: Boolean(checkpoint.defect),
      score: checkpoint.valLoss,
      ...rootOf(dir, `checkpoints/${checkpoint.name}`),
    }));
  }
  const reports = latestReports(run);
  // Where a program reports its checkpoints, one that it has not reported may be half written.
  const candidates = await (reports.length > 0 ? reported(host, dir, reports, monitor) : recognised(host, dir, run));
  const scoreAt = new Map(validations.map(({ step, metrics }) => [step, scoreIn(metrics, monitor && [monitor.name])]));
  return candidates.map((candidate) => {
    const inName = Number(/(?:val|eval)_loss[=_](-?[\d.]*\d)/.exec(posix.basename(candidate.path))?.[1]);
    const score = [candidate.score, scoreAt.get(candidate.step), monitor ? undefined : inName].find(Number.isFinite);
    return { ...candidate, score: score ?? Number.NaN };
  });
}

/** A checkpoint that was saved outside the run folder is pulled into `checkpoints/`. */
export function rootOf(dir: string, path: string): Root {
  const source = posix.isAbsolute(path) ? path : `${dir}/${path}`;
  return { source, path: staysInside(path) ? path : `checkpoints/${posix.basename(path)}` };
}

async function reported(
  host: RemoteHost,
  dir: string,
  reports: readonly Report[],
  monitor: MonitoredMetric | undefined,
): Promise<Candidate[]> {
  const rewinds = await readRewinds(host, dir);
  const current = reports.filter((report) => !superseding(rewinds, report)).reverse();
  const roots = current.map(({ path }, index) => ({ source: rootOf(dir, path).source, path: String(index) }));
  const sizes = new Map(
    (await listRemote(host.connection, roots)).files.map(({ path, version }) => [path, version.size]),
  );
  const present = new Set([...sizes.keys()].map((path) => path.split("/")[0]));
  const isIntact = ({ files }: Report, index: number): boolean =>
    present.has(`${index}`) &&
    Object.entries(files).every(([file, size]) => (sizes.get(`${index}`) ?? sizes.get(`${index}/${file}`)) === size);
  return current
    .map((report, index) => ({ ...report, isUnusable: !isIntact(report, index) }))
    .toSorted((a, b) => Number(a.resumable) - Number(b.resumable))
    .map(({ path, name, step, metrics, isUnusable }) => ({
      ...rootOf(dir, path),
      isUnusable,
      step,
      last: /(^|[-_])(last|latest)\b/.test(name),
      score: scoreIn(metrics, monitor ? [monitor.name] : ["val_loss", "eval_loss"]),
    }));
}

const layoutOptionsSchema = z.looseObject({
  layout: z.enum(["nemo", "files", "transformers"]).optional(),
  dir: z.string().default("checkpoints"),
});

/** The checkpoints of a program that reports none, by their names: in `checkpointLayout`'s layout, or the first that fits. */
async function recognised(host: Host, dir: string, run: RunFolder): Promise<Candidate[]> {
  const callback = run.plan().callbacks.find(({ name }) => name === "checkpointLayout");
  const options = layoutOptionsSchema.safeParse(callback?.options ?? {}).data;
  const folder = posix.normalize(options?.dir ?? "checkpoints").replace(/\/$/, "");
  const files = await host.list(rootOf(dir, folder).source);
  const layouts: CheckpointFormat[] = options?.layout ? [options.layout] : ["transformers", "files", "nemo"];
  for (const layout of layouts) {
    const { checkpoints, unfinished } = await readFolder({ list: async () => files }, folder, layout);
    const complete = checkpoints.filter(
      ({ name, files: sizes }) =>
        !name.startsWith(".") &&
        !unfinished.includes(`${name.replace(/\.ckpt$/, "")}-unfinished`) &&
        // Transformers writes its state last.
        (layout === "transformers" ? sizes.get("trainer_state.json") : [...sizes.values()].some(Boolean)),
    );
    if (complete.length === 0) continue;
    const candidates = complete.map(({ name, step, last }) => ({
      ...rootOf(dir, posix.join(folder, name)),
      step: step ?? (last ? Number.MAX_SAFE_INTEGER : -1),
      last,
      score: Number.NaN,
    }));
    return layout === "transformers" ? withLoggedLosses(host, candidates) : candidates;
  }
  return [];
}

const trainerStateSchema = z.looseObject({ log_history: z.array(z.record(z.string(), z.unknown())) });

async function withLoggedLosses(host: Host, candidates: readonly Candidate[]): Promise<Candidate[]> {
  const states = await host.read(candidates.map(({ source }) => ({ path: `${source}/trainer_state.json` })));
  return candidates.map((candidate, index) => {
    try {
      const { log_history } = trainerStateSchema.parse(parseJson(`${states[index]}`));
      const entry = log_history.findLast(({ step, eval_loss }) => step === candidate.step && eval_loss !== undefined);
      return { ...candidate, score: scoreIn(entry ?? {}) };
    } catch {
      return candidate;
    }
  });
}

function scoreIn(metrics: Record<string, unknown>, names = ["val_loss", "eval_loss", "val/loss", "loss"]): number {
  return Number(names.map((name) => metrics[name]).find((value) => value !== undefined) ?? Number.NaN);
}
