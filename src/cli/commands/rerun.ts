import { existsSync } from "node:fs";
import type { Command } from "commander";
import { UsageError } from "../../base/errors.ts";
import { firstCallbackCode } from "../../runs/judging/callback-code.ts";
import { driftSince } from "../../runs/resume/drift.ts";
import { findRuns } from "../../runs/store/find.ts";
import type { RunFolder } from "../../runs/store/folder.ts";
import { type LaunchFlags, launchWithFlags, withLaunchOptions } from "../args/launching.ts";
import { openSession, withRunArgument } from "../args/run-arguments.ts";
import { dialog } from "../views/terminal.ts";

export function define(command: Command): void {
  withLaunchOptions(withRunArgument(command)).action(async (name: string, flags: LaunchFlags) => {
    const session = await openSession();
    const { runs, sweep } = findRuns(session.workspace, name);
    const first = runs[0] as RunFolder;
    const { file, ...record } = first.firstCode();
    if (!existsSync(file))
      throw new UsageError(`The recorded code, ${file}, is gone. Launch the recipe with \`recipe run\`.`);
    const request = {
      plans: runs.map((run) => run.plan(0)),
      varied: sweep === undefined ? undefined : runs.map((run) => run.record.sweep?.varied ?? []),
      snapshot: { file, record },
      callbackCode: firstCallbackCode(first.dir),
    };
    await launchWithFlags(
      session,
      request,
      { ...flags, on: flags.on ?? first.record.launcher.place },
      async (launcher) => {
        const drift = await driftSince(first, { ...session, launcher }, session.access.library);
        dialog.notice(
          drift.length > 0
            ? [`Since ${first.id} was launched:`, ...drift].join("\n  ")
            : `Nothing has drifted since ${first.id}.`,
        );
      },
    );
  });
}
