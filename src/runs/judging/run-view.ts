import { isAbsolute, join } from "node:path";
import { isRecipeError } from "../../base/errors.ts";
import type { Host } from "../../base/host.ts";
import type { RunView } from "../../recipe/callback.ts";
import type { RunFolder } from "../store/folder.ts";

/** Where a run's logs and checkpoints are. */
export interface Home {
  host: Host;
  dir: string;
}

const MOST_READ_BYTES = 256 << 20;

/**
 * What `onRunEnd` sees of a run. A lost connection must not fail the run, so `rethrowTrouble` throws that error
 * afterwards.
 */
export function viewRun(
  run: RunFolder,
  facts: Pick<RunView, "step" | "reason" | "attempts">,
  home: () => Promise<Home>,
): { view: RunView; rethrowTrouble(): void } {
  let trouble: unknown;
  const at = async <T>(path: string, use: (host: Host, path: string) => Promise<T>): Promise<T> => {
    try {
      const { host, dir } = await home();
      return await use(host, isAbsolute(path) ? path : join(dir, path));
    } catch (error) {
      if (isRecipeError(error)) trouble ??= error;
      throw error;
    }
  };
  const readText = async (host: Host, path: string): Promise<string | undefined> => {
    const [bytes] = await host.read([{ path, length: MOST_READ_BYTES + 1 }]);
    if (bytes && bytes.length > MOST_READ_BYTES) throw new Error(`${path} is over 256 MiB, too large to read as text`);
    return bytes?.toString();
  };
  return {
    view: {
      ...facts,
      dir: run.dir,
      cleaned: run.record.cleaned ?? false,
      list: (subfolder) => at(subfolder, (host, path) => host.list(path)),
      read: (file) => at(file, readText),
    },
    rethrowTrouble() {
      if (trouble) throw trouble;
    },
  };
}
