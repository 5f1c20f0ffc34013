// The process behind `--detach`: it runs and judges the attempts that it is handed, with no terminal.
import { json } from "node:stream/consumers";
import type { Handover } from "../../launchers/local/detach.ts";
import { LocalLauncher } from "../../launchers/local/launcher.ts";
import { dialog } from "../cli/views/terminal.ts";
import * as library from "../index.ts";
import { follow } from "../runs/judging/follow.ts";
import { RunFolder } from "../runs/store/folder.ts";

const { maxParallel, after, ...handover } = (await json(process.stdin)) as Handover;
const launches = handover.launches.map(({ dir, attempt }) => {
  const run = new RunFolder(dir);
  return { run, attempt, plan: run.plan(attempt) };
});
const runs = launches.map(({ run }) => run);

const launcher = new LocalLauncher(dialog, { library });
process.on("SIGTERM", () => launcher.stop(runs, { reason: "interrupted", message: "", force: false }));
await launcher.start(launches, { maxParallel, after: after.map((dir) => new RunFolder(dir)) });
await follow(runs, launcher, { library });
await launcher.close();
