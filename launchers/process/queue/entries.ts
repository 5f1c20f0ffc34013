// The files of a machine's GPU queue. Every user writes here, so an entry is only ever read as data.
import { randomUUID } from "node:crypto";
import {
  accessSync,
  chmodSync,
  closeSync,
  constants,
  existsSync,
  fchmodSync,
  fstatSync,
  lstatSync,
  mkdtempSync,
  openSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { isAbsolute, join, resolve } from "node:path";
import { type QueueEntry, queueEntrySchema } from "../../../schemas/queue.ts";
import { unlessDiskFails } from "../../../src/base/disk-failure.ts";
import { EnvironmentError } from "../../../src/base/errors.ts";
import { isAlive, processState, thisProcess } from "../../../src/base/process-identity.ts";
import { hasLeftovers } from "./leftovers.ts";

/** How often a supervisor touches its entries. */
export const TOUCH_MILLISECONDS = 5000;
const SILENCE_MILLISECONDS = 6 * TOUCH_MILLISECONDS;
const MOST_BYTES = 1 << 18;
const NAME = /^\d{20}-[\w-]+\.json$/;

export const QUEUE_ADVICE = "Name another folder in RECIPE_QUEUE_DIR, the same for all users, or add --no-queue.";

/** Not /tmp or /dev/shm, of which some systems give each user their own, or which they empty at logout. */
export function queueDir(): string {
  return resolve(process.env.RECIPE_QUEUE_DIR || "/var/tmp/recipe-gpu-queue");
}

/** Makes the folder if need be, so that all may add entries and none may remove another's. */
export function makeQueueDir(): void {
  if (!isAbsolute(process.env.RECIPE_QUEUE_DIR || "/")) {
    throw new EnvironmentError(
      "RECIPE_QUEUE_DIR must be an absolute path, or each folder would have a queue of its own.",
    );
  }
  const dir = queueDir();
  if (!unlessDiskFails(() => lstatSync(dir))) {
    // It must never be seen with other permissions. Another launch may get there first.
    const draft = unlessDiskFails(() => mkdtempSync(`${dir}.`));
    if (draft) unlessDiskFails(() => [chmodSync(draft, 0o1777), existsSync(dir) || renameSync(draft, dir)]);
    if (draft) rmSync(draft, { recursive: true, force: true });
  }
  if (!isFolder(dir)) {
    throw new EnvironmentError(`The GPU queue, ${dir}, is not a folder and could not be made. ${QUEUE_ADVICE}`);
  }
  if (!unlessDiskFails(() => accessSync(dir, constants.R_OK | constants.W_OK | constants.X_OK) ?? true)) {
    throw new EnvironmentError(
      `You may not write to the GPU queue, ${dir}. Its owner can open it with \`chmod 1777 ${dir}\`. ${QUEUE_ADVICE}`,
    );
  }
}

/** A name that sorts after those of all who came earlier. This clock is the whole machine's, and is never set back. */
export function newTicket(): string {
  return `${String(process.hrtime.bigint()).padStart(20, "0")}-${randomUUID()}.json`;
}

/** In the order of arrival. */
export function listTickets(dir = queueDir()): string[] {
  const names = unlessDiskFails(() => (isFolder(dir) ? readdirSync(dir) : [])) ?? [];
  return names.filter((name) => NAME.test(name)).sort();
}

export function writeEntry(ticket: string, entry: QueueEntry): void {
  makeQueueDir();
  const draft = join(queueDir(), `.${randomUUID()}`);
  const file = openSync(draft, "wx");
  try {
    // Whatever the umask, other users must be able to read it.
    fchmodSync(file, 0o644);
    writeFileSync(file, JSON.stringify(entry));
    renameSync(draft, join(queueDir(), ticket));
  } finally {
    closeSync(file);
    rmSync(draft, { force: true });
  }
}

export function removeEntry(ticket: string, dir = queueDir()): void {
  unlessDiskFails(() => rmSync(join(dir, ticket), { force: true }));
}

/** Undefined if the entry is malformed or no longer counts. With `tidies`, a dead one of this user's is removed. */
export function readLiveEntry(ticket: string, { tidies = false, dir = queueDir() } = {}): QueueEntry | undefined {
  const found = readEntry(join(dir, ticket));
  if (!found) return undefined;
  const { entry, isOwn, isTouched } = found;
  const { supervisor, workers } = entry;
  // Under the mount option hidepid, other users' processes seem to be gone.
  const isVisible = isOwn || process.platform !== "linux" || existsSync("/proc/1/stat");
  const alive = isVisible ? [supervisor, ...workers].map(isAlive) : [undefined];
  const isDead =
    supervisor.boot !== thisProcess().boot || (alive.every((each) => each === false) && !hasLeftovers(entry));
  if (isDead && isOwn && tidies) removeEntry(ticket, dir);
  if (isDead) return undefined;
  // A supervisor that is suspended or stuck keeps what it holds, but must not hold up those behind it.
  if (entry.state !== "holding") return isTouched && processState(supervisor) !== "suspended" ? entry : undefined;
  return isTouched || alive.includes(true) ? entry : undefined;
}

/** All that count, in the order of arrival. */
export function readQueue(dir = queueDir()): QueueEntry[] {
  return listTickets(dir).flatMap((ticket) => readLiveEntry(ticket, { dir }) ?? []);
}

function readEntry(path: string): { entry: QueueEntry; isOwn: boolean; isTouched: boolean } | undefined {
  // Without these, a link would be followed and a named pipe would block.
  const flags = constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK;
  const file = unlessDiskFails(() => openSync(path, flags));
  if (file === undefined) return undefined;
  try {
    const stats = fstatSync(file);
    if (!stats.isFile() || stats.size > MOST_BYTES) return undefined;
    const entry = queueEntrySchema.parse(JSON.parse(readFileSync(file, "utf8")));
    const isTouched = Math.abs(Date.now() - stats.mtimeMs) < SILENCE_MILLISECONDS;
    return { entry, isOwn: stats.uid === process.getuid?.(), isTouched };
  } catch {
    return undefined;
  } finally {
    closeSync(file);
  }
}

function isFolder(path: string): boolean {
  return unlessDiskFails(() => lstatSync(path).isDirectory()) ?? false;
}
