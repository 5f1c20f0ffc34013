// The run's folder as the real `launchers/kubernetes/pod/pod.ts` sees it. `bundle.mjs` gives it this module for `node:fs`.
import type { Ending } from "../../../src/supervisor/protocol.ts";
import type { World } from "./world.ts";

export const SUBMISSION = "own";

/** What stands for a path. */
interface File {
  text: string;
  checkWritable(): void;
}

export const readFileSync = (file: File): string => file.text;
export const statSync = (file: File): { size: number } => ({ size: file.text.length });

export function appendFileSync(file: File, text: string): void {
  file.checkWritable();
  file.text += text;
}

/** Stands for a `RunFolder`. */
export function runOnClaim(world: World) {
  const { folder } = world;
  const files = new Map<string, File>();
  const checkWritable = (): void => {
    if (!folder.isWritable) throw Object.assign(new Error(folder.disk), { code: "ENOSPC" });
  };
  return {
    latestAttempt: () => folder.latest.number,
    plan: () => undefined,
    exit: (attempt: number) => folder.attempts[attempt].exit,
    stopRequest: (attempt: number) => folder.attempts[attempt]?.stop,
    hasMarker: (attempt: number, marker: string) => marker === "begun" && folder.attempts[attempt].isBegun,
    setExit(attempt: number, exit: Ending): void {
      checkWritable();
      world.log("a pod", "records", { ...exit, time: undefined });
      Object.assign(folder.attempts[attempt], { exit, recordedBy: undefined });
    },
    attemptPath(attempt: number, name: string): File {
      const [path, text] = [`${attempt}/${name}`, name === "submission" && attempt >= 0 ? SUBMISSION : ""];
      if (!files.has(path)) files.set(path, { text, checkWritable });
      return files.get(path) as File;
    },
  };
}
