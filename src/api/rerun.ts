import { existsSync } from "node:fs";
import { UsageError } from "../base/errors.ts";
import { isPrivateFolder } from "../base/privacy.ts";
import { firstCallbackCode } from "../runs/judging/callback-code.ts";
import type { Found } from "../runs/store/find.ts";
import type { RunFolder } from "../runs/store/folder.ts";
import { admitDiscovered } from "./discovered.ts";
import type { Launchable } from "./launch.ts";
import type { Session } from "./session.ts";

/** What it takes to launch these runs again: the plans and the code of their first attempts. */
export async function asFirstLaunched(session: Session, { runs, sweep }: Found): Promise<Launchable> {
  const first = runs[0] as RunFolder;
  await admitDiscovered(session, runs, (run) => run.firstCode());
  const { file, ...record } = first.firstCode();
  if (!existsSync(file))
    throw new UsageError(`The recorded code, ${file}, is gone. Launch the recipe with \`recipe run\`.`);
  return {
    plans: runs.map((run) => run.plan(0)),
    varied: sweep === undefined ? undefined : runs.map((run) => run.record.sweep?.varied ?? []),
    snapshot: { file, record, hasPrivateRecipe: runs.some(({ dir }) => isPrivateFolder(dir)) },
    callbackCode: firstCallbackCode(first.dir),
    defaultPlace: first.record.launcher.place,
  };
}
