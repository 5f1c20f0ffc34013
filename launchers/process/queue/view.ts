import type { QueueEntry } from "../../../schemas/queue.ts";
import type { Owner } from "../../../schemas/run.ts";
import { counted, some } from "../../../src/base/wording.ts";
import { countGpus } from "./choice.ts";
import { queueDir, readQueue } from "./entries.ts";

/** A sweep's points are looked at one after another, and need not each read the queue. */
const FRESH_MILLISECONDS = 100;
const MOST_HOLDERS = 8;

let last: { at: number; dir: string; entries: QueueEntry[] } | undefined;

/** What a run holds or waits for, if it is in this machine's queue. */
export function placeInQueue(
  run: string,
  owner: Owner | undefined,
  isBegun: boolean,
  dir = queueDir(),
): string | undefined {
  if (last?.dir !== dir || performance.now() - last.at > FRESH_MILLISECONDS) {
    last = { dir, entries: readQueue(dir), at: performance.now() };
  }
  const { entries } = last;
  const ofLaunch = entries.filter(
    ({ supervisor }) => supervisor.pid === owner?.pid && supervisor.started === owner.started,
  );
  const own = ofLaunch.find((entry) => entry.run === run);
  if (own?.state === "holding") return `on ${held(own)}`;
  if (isBegun) return undefined;
  if (!own) return ofLaunch.length > 0 ? "waiting for earlier points of its sweep" : undefined;

  const competes = (other: QueueEntry): boolean => other.gpus.some(({ id }) => own.gpus.some((gpu) => gpu.id === id));
  const holders = entries.filter((other) => other.state === "holding" && competes(other));
  const ahead = entries.slice(0, entries.indexOf(own)).filter((other) => other.state === "waiting" && competes(other));
  const reasons = [
    ahead.length > 0 && `${counted(ahead.length, "run")} came first: ${some(ahead.map(who))}`,
    holders.length > 0 &&
      some(
        holders.map((other) => `${who(other)} holds ${held(other)}`),
        MOST_HOLDERS,
      ),
    own.waits_for_others && "other programs are computing on GPUs that it needs, and queue.respect_others is set",
  ];
  return [`waiting for ${countGpus(own)}`, ...reasons.filter(Boolean)].join("; ");
}

/** Who holds this machine's GPUs and who waits for them, as rows of a table. */
export function queueRows(): string[][] {
  const entries = readQueue();
  const holders = entries.filter(({ state }) => state === "holding");
  return [...holders, ...entries.filter((entry) => !holders.includes(entry))].map((entry) => [
    entry.run,
    entry.user,
    entry.state === "holding" ? `holds ${held(entry)}` : `waits for ${countGpus(entry)}`,
  ]);
}

const who = ({ run, user }: QueueEntry): string => `${run} (${user})`;

function held({ gpus, share }: QueueEntry): string {
  return `${share < 1 ? `${share} of ` : ""}GPU ${gpus.map(({ name }) => name).join(",")}`;
}
