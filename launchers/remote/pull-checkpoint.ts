import { posix } from "node:path";
import * as z from "zod";
import { UsageError } from "../../src/base/errors.ts";
import type { Host } from "../../src/base/host.ts";
import { type CheckpointFormat, readFolder } from "../../src/callbacks/checkpoints/folder.ts";
import { parseJson } from "../../src/config/json.ts";
import { eventsOf } from "../../src/runs/events/history.ts";
import { latestReports, type Report } from "../../src/runs/resume/reported.ts";
import type { RunFolder } from "../../src/runs/store/folder.ts";
import { listCheckpoints } from "../../src/training/checkpoints.ts";
import { readRewinds, superseding } from "../../src/training/rewinds.ts";
import { trainingOf } from "../../src/training/training-plan.ts";
import { listRemote, type Root, staysInside } from "./remote-files.ts";
import type { RemoteHost } from "./ssh/host.ts";

interface Candidate extends Root {
  step: number;
  /** Named as the newest. */
  last: boolean;
  /** NaN if it is not known. */
  valLoss: number;
}

/** The complete checkpoint that is the newest, or has the lowest validation loss. Superseded ones do not count. */
export async function chooseCheckpoint(
  host: RemoteHost,
  dir: string,
  run: RunFolder,
  which: "best" | "last",
): Promise<Root> {
  const candidates = (await completeCheckpoints(host, dir, run)).toSorted(
    (a, b) => a.step - b.step || Number(a.last) - Number(b.last),
  );
  const scored = candidates.filter(({ valLoss }) => Number.isFinite(valLoss));
  // A `-last` saved between validations carries an earlier step's loss.
  const ranked = scored.toSorted((a, b) => a.valLoss - b.valLoss || Number(a.last) - Number(b.last));
  const chosen = which === "last" ? candidates.at(-1) : ranked[0];
  if (chosen) return chosen;
  const lack = candidates.length > 0 ? "no checkpoint with a validation loss" : "no complete checkpoint";
  throw new UsageError(`${run.id} has ${lack}. Name the files instead: recipe pull ${run.id} 'checkpoints/**'`);
}

async function completeCheckpoints(host: RemoteHost, dir: string, run: RunFolder): Promise<Candidate[]> {
  if (trainingOf(run.plan())) {
    const complete = (await listCheckpoints(host, dir)).filter(({ defect }) => !defect);
    return complete.map((checkpoint) => ({ ...checkpoint, ...rootOf(dir, `checkpoints/${checkpoint.name}`) }));
  }
  const reports = latestReports(run);
  // Where a program reports its checkpoints, one that it has not reported may be half written.
  const candidates = await (reports.length > 0 ? reported(host, dir, reports) : recognised(host, dir, run));
  const validations = [...eventsOf(run)].filter((event) => event.type === "validation");
  const lossAt = new Map(validations.map(({ step, metrics }) => [step, lossIn(metrics)]));
  return candidates.map((candidate) => {
    const inName = Number(/(?:val|eval)_loss[=_](-?[\d.]*\d)/.exec(posix.basename(candidate.path))?.[1]);
    const valLoss = [candidate.valLoss, lossAt.get(candidate.step), inName].find(Number.isFinite);
    return { ...candidate, valLoss: valLoss ?? Number.NaN };
  });
}

/** A checkpoint that was saved outside the run folder is pulled into `checkpoints/`. */
export function rootOf(dir: string, path: string): Root {
  const source = posix.isAbsolute(path) ? path : `${dir}/${path}`;
  return { source, path: staysInside(path) ? path : `checkpoints/${posix.basename(path)}` };
}

async function reported(host: RemoteHost, dir: string, reports: readonly Report[]): Promise<Candidate[]> {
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
    .filter(isIntact)
    .toSorted((a, b) => Number(a.resumable) - Number(b.resumable))
    .map(({ path, name, step, metrics }) => ({
      ...rootOf(dir, path),
      step,
      last: /(^|[-_])(last|latest)\b/.test(name),
      valLoss: lossIn(metrics, ["val_loss", "eval_loss"]),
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
      valLoss: Number.NaN,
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
      return { ...candidate, valLoss: lossIn(entry ?? {}) };
    } catch {
      return candidate;
    }
  });
}

function lossIn(metrics: Record<string, unknown>, names = ["val_loss", "eval_loss", "val/loss", "loss"]): number {
  return Number(names.map((name) => metrics[name]).find((value) => value !== undefined) ?? Number.NaN);
}
