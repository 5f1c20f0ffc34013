import { existsSync } from "node:fs";
import { UsageError } from "../base/errors.ts";
import { firstCallbackCode } from "../runs/judging/callback-code.ts";
import type { Found } from "../runs/store/find.ts";
import type { RunFolder } from "../runs/store/folder.ts";
import type { Launchable } from "./launch.ts";

/** What it takes to launch these runs again: the plans and the code of their first attempts. */
export function asFirstLaunched({ runs, sweep }: Found): Launchable {
  const first = runs[0] as RunFolder;
  const { file, ...record } = first.firstCode();
  if (!existsSync(file))
    throw new UsageError(`The recorded code, ${file}, is gone. Launch the recipe with \`recipe run\`.`);
  return {
    plans: runs.map((run) => run.plan(0)),
    varied: sweep === undefined ? undefined : runs.map((run) => run.record.sweep?.varied ?? []),
    snapshot: { file, record },
    callbackCode: firstCallbackCode(first.dir),
    defaultPlace: first.record.launcher.place,
  };
}
