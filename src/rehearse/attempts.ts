import * as z from "zod";
import { EventReader } from "../runs/events/event-reader.ts";
import type { RunFolder } from "../runs/store/folder.ts";

export const MEASURES = ["loss", "lr"] as const;
export type Measure = (typeof MEASURES)[number];

/** Checksums that the worker adds to each step of a rehearsal. */
const fingerprintsSchema = z
  .object({ batch: z.number().nullable(), generators: z.record(z.string(), z.array(z.number())) })
  .catch({ batch: null, generators: {} });

export interface Step extends Partial<Record<Measure, number>>, z.infer<typeof fingerprintsSchema> {
  step: number;
}

/** What one start of the workers reported. */
export interface Attempt {
  /** In rising order. A step that is reported again counts the first time. */
  steps: Step[];
  /** The steps at which it saved a checkpoint that can be resumed. */
  saved: number[];
  validated: number[];
  /** Set if the worker killed itself: as the scheduled `kill -9`, or at the rehearsal's last step. */
  killedFor?: "kill" | "end";
}

export function readAttempts(run: RunFolder): Attempt[] {
  return Array.from({ length: run.latestAttempt() + 1 }, (_, index) => {
    const attempt: Attempt = { steps: [], saved: [], validated: [] };
    for (const event of new EventReader(run.eventsFile(index)).read()) {
      if (event.type === "step" && event.step > (lastStep(attempt) ?? -1)) {
        const { step, loss, lr, fingerprints } = event;
        const measures = { loss: loss ?? undefined, lr: lr ?? undefined };
        attempt.steps.push({ step, ...measures, ...fingerprintsSchema.parse(fingerprints) });
      } else if (event.type === "checkpoint" && event.resumable) {
        attempt.saved.push(event.step);
      } else if (event.type === "validation") {
        attempt.validated.push(event.step);
      } else if (event.type === "error" && (event.rehearsal === "kill" || event.rehearsal === "end")) {
        attempt.killedFor = event.rehearsal;
      }
    }
    return attempt;
  });
}

export function lastStep({ steps }: Attempt): number | undefined {
  return steps.at(-1)?.step;
}

export function stepAt(steps: readonly Step[], number: number): Step | undefined {
  return steps.find(({ step }) => step === number);
}
