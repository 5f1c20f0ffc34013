import { closeSync, openSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { EnvironmentError } from "../../src/base/errors.ts";
import { packageDir } from "../../src/base/install-paths.ts";
import { identify } from "../../src/base/process-identity.ts";
import type { Launch, LaunchOptions } from "../../src/runs/launcher.ts";

/** What the supervisor reads on its standard input. */
export interface Handover {
  launches: { dir: string; attempt: number }[];
  maxParallel?: number;
  after: string[];
}

/** Hands the attempts to a supervisor in a session of its own, which no terminal can end. */
export async function detach(launches: readonly Launch[], { maxParallel, after = [] }: LaunchOptions): Promise<void> {
  const [first] = launches as [Launch];
  const log = openSync(first.run.attemptPath(first.attempt, "launcher.log"), "a");
  const supervisor = execa(process.execPath, [join(packageDir(), "dist/supervisor.js")], {
    // execa's types know descriptors only up to 9.
    stdio: ["pipe", log as 3, log as 3],
    detached: true,
    cleanup: false,
    reject: false,
  });
  closeSync(log);
  if (supervisor.pid === undefined) throw new EnvironmentError(`No supervisor started: ${(await supervisor).message}`);
  const owner = identify(supervisor.pid);
  for (const { run, attempt } of launches) run.setOwner(attempt, owner);

  const handover: Handover = {
    launches: launches.map(({ run, attempt }) => ({ dir: run.dir, attempt })),
    maxParallel,
    after: after.map(({ dir }) => dir),
  };
  await new Promise<void>((resolve) => supervisor.stdin.end(JSON.stringify(handover), resolve));
  supervisor.unref();
}
