import { join, relative } from "node:path";
import type { Host } from "../../../base/host.ts";
import { linesAsShown } from "../../../runs/evidence.ts";
import { logPath } from "../../../runs/store/log-tail.ts";

export const LOG_END_BYTES = 64 << 10;

export interface LogEnd {
  /** Of the whole log. */
  size: number;
  text: string;
}

/** The end of one rank's log, or null if there is no such log. It follows no symbolic link among the attempts' files. */
export async function readLogEnd(
  { host, dir }: { host: Host; dir: string },
  attempt: number,
  rank: number,
  before?: LogEnd | null,
): Promise<LogEnd | null> {
  const [attempts, path] = [join(dir, "attempts"), logPath(dir, attempt, rank)];
  const file = before
    ? (await host.measure([path]))[0]
    : (await host.list(attempts)).find((each) => each.path === relative(attempts, path));
  if (!file) return null;
  if (file.size === before?.size) return before;
  const offset = Math.max(0, file.size - LOG_END_BYTES);
  const [bytes = Buffer.alloc(0)] = await host.read([{ path, offset, length: file.size - offset }]);
  const drawn = linesAsShown(bytes.toString());
  return { size: file.size, text: drawn.slice(offset > 0 && drawn.length > 2 ? 1 : 0).join("\n") };
}
