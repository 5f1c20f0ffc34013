import * as z from "zod";
import { worldSize } from "../../../schemas/launcher.ts";
import type { ExitRecord, Status } from "../../../schemas/run.ts";
import type { Launch, Launcher } from "../../../src/runs/launcher.ts";

const error = z.string().optional();

/** What `recipe_worker.trial` notes for each rank, in `trial/RANK.TOPIC.json`. A topic that it did not reach is absent. */
const notesSchema = z
  .object({
    start: z.object({ node: z.string(), python: z.string(), version: z.string() }),
    peers: z.object({ unseen: z.array(z.int()) }),
    torch: z.object({ version: z.string().optional(), cuda: z.string().nullish(), error }),
    gpu: z
      .object({
        visible: z.string().nullable(),
        count: z.int(),
        name: z.string(),
        bytes: z.number(),
        uuid: z.string(),
        error,
      })
      .partial(),
    meeting: z.object({ address: z.string(), backend: z.string() }),
    reduce: z.object({ bytes: z.number().optional(), seconds: z.number().optional(), error }),
    crash: z.object({ error }),
    warning: z.object({ signal: z.string().nullable() }),
    restart: z.object({}),
  })
  .partial();

export type RankEvidence = z.infer<typeof notesSchema> & { rank: number; log: string | undefined };

/** All that a trial has left behind, read before it is removed. */
export interface Evidence {
  status: Status;
  /** How the first attempt ended. Undefined while a requeued job waits. */
  exit: ExitRecord | undefined;
  /** Undefined if the job could not even open it. */
  slurmLog: string | undefined;
  ranks: RankEvidence[];
}

const MOST_LOG_BYTES = 1 << 20;

export async function gatherEvidence(launcher: Launcher, { run, plan }: Launch, status: Status): Promise<Evidence> {
  const { host, dir } = await launcher.home(run);
  const topics = Object.keys(notesSchema.shape);
  const ranks = Array.from({ length: worldSize(plan.launcher) }, (_, rank) => rank);
  const logOf = (rank: number): string => `attempts/0/logs/rank-${rank}.log`;
  const noteOf = (rank: number, topic: string): string => `trial/${rank}.${topic}.json`;
  const paths = ["slurm.log", ...ranks.flatMap((rank) => [logOf(rank), ...topics.map((topic) => noteOf(rank, topic))])];
  const contents = await host.read(paths.map((path) => ({ path: `${dir}/${path}`, length: MOST_LOG_BYTES })));
  const texts = new Map(paths.map((path, index) => [path, contents[index]?.toString()]));
  return {
    status,
    exit: run.exit(0),
    slurmLog: texts.get("slurm.log"),
    ranks: ranks.map((rank) => {
      const notes = topics.flatMap((topic) => {
        const text = texts.get(noteOf(rank, topic));
        return text ? [[topic, JSON.parse(text)]] : [];
      });
      return { ...notesSchema.parse(Object.fromEntries(notes)), rank, log: texts.get(logOf(rank)) };
    }),
  };
}
