import { appendFileSync, existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { unlessDiskFails } from "../../base/disk-failure.ts";

/** Lists the ids of runs and sweeps, one a line, in the order in which they were launched. */
export const LAUNCHES_FILE = ".launches";

/** How far two clocks that are both right may differ. */
const CLOCK_SLACK_MILLISECONDS = 60_000;

/** The time in UTC, as an id begins with it. */
export function idTime(time: Date): string {
  return time.toISOString().slice(0, 19).replace(/[-:]/g, "").replace("T", "-");
}

/** The order of a project's launches. Ids begin with a time, but one wrong clock would spoil an order by id for good. */
export class LaunchOrder {
  readonly #positions: Map<string, number>;
  readonly #future = idTime(new Date(Date.now() + CLOCK_SLACK_MILLISECONDS));
  /** The greatest listed id whose time has come. */
  readonly #newest: string;

  /** The list is kept in the first of `folders` that exists. */
  constructor(private readonly folders: readonly string[]) {
    const texts = folders.map((folder) => unlessDiskFails(() => readFileSync(join(folder, LAUNCHES_FILE), "utf8")));
    const ids = texts.toReversed().flatMap((text) => text?.match(/^\d{8}-\d{6}-[0-9a-f]+$/gm) ?? []);
    this.#positions = new Map(ids.map((id, position) => [id, position]));
    this.#newest = ids.reduce((newest, id) => (id > newest && id < this.#future ? id : newest), "");
  }

  /** A later launch has a higher rank. Runs that are not listed, such as copied ones, are placed by their time. */
  rank(id: string): number {
    const position = this.#positions.get(id);
    if (position !== undefined) return position;
    if (id > this.#future) return -2;
    return id > this.#newest ? Number.MAX_SAFE_INTEGER : -1;
  }

  /** Lists a new launch, after those of `present` that could otherwise be taken for later ones. */
  add(id: string, present: readonly string[]): void {
    const unlisted = [...new Set(present)]
      .filter((other) => other !== id && other > this.#newest && !this.#positions.has(other))
      .sort((a, b) => this.rank(a) - this.rank(b) || (a < b ? -1 : 1));
    const folder = this.folders.find((candidate) => existsSync(candidate));
    // The line break comes first, so that a line which a full disk cut short does not spoil the next.
    const text = [...unlisted, id].map((line) => `\n${line}`).join("");
    if (folder) unlessDiskFails(() => appendFileSync(join(folder, LAUNCHES_FILE), text));
  }
}
