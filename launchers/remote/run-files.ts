import { readdirSync, readFileSync } from "node:fs";
import type { Launch } from "../../src/runs/launcher.ts";
import { runPath } from "./paths.ts";

/** What stays on this side: the snapshots, which are sent apart, and what only this machine can know. */
const LOCAL_ONLY = /^(\.|code(-\w+)?\.tar$|status\.json$|owner\.json$|slurm\.log$)/;

export function runFiles({ run, attempt }: Launch, submission: string): [string, Buffer][] {
  const filesIn = (folder: string): string[] =>
    readdirSync(run.path(folder), { withFileTypes: true })
      .filter((entry) => entry.isFile() && !LOCAL_ONLY.test(entry.name))
      .map((entry) => folder + entry.name);
  // An earlier attempt may never have reached the cluster, and callbacks see every attempt's plan.
  const earlier = Array.from({ length: attempt }, (_, before) => `attempts/${before}/plan.json`);
  const paths = [...filesIn(""), ...earlier, ...filesIn(`attempts/${attempt}/`)];
  const remote = runPath(run.record);
  return [
    ...paths.map((path): [string, Buffer] => [`${remote}/${path}`, readFileSync(run.path(path))]),
    [`${remote}/attempts/${attempt}/submission`, Buffer.from(submission)],
  ];
}
