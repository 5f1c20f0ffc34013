import * as z from "zod";
import { processSchema } from "./run.ts";

/** Another user wrote it, and it is shown on a terminal. */
const plainText = z.string().regex(/^\P{C}{0,200}$/u);

/** `TICKET.json` in a machine's GPU queue: one run that waits for GPUs or holds them. Names sort by arrival. */
export const queueEntrySchema = z.object({
  run: plainText,
  user: plainText,
  supervisor: processSchema,
  workers: z.array(processSchema).default([]).describe("The entry counts while these or the supervisor live."),
  reaper: processSchema.optional().describe("While it lives, the other processes of the workers' groups count too."),
  state: z
    .enum(["waiting", "yielding", "holding"])
    .describe("A `yielding` run waits for programs outside the queue, and lets later runs pass meanwhile."),
  waits_for_others: z.boolean().optional().describe("Programs outside the queue are in its way."),
  count: z.int().positive(),
  share: z.number().positive().max(1).describe("How much of each GPU it takes."),
  gpus: z
    .array(z.object({ id: plainText, name: plainText }))
    .describe("The GPUs that it holds, or else those among which it can choose."),
});
export type QueueEntry = z.infer<typeof queueEntrySchema>;
