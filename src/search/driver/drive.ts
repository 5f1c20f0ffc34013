// The life of the process that drives a search.
import { existsSync, writeFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import type { StopRequest } from "../../../schemas/run.ts";
import { type SearchEnd, siteSchema } from "../../../schemas/search.ts";
import type { Session } from "../../api/session.ts";
import { isRecipeError, messageOf } from "../../base/errors.ts";
import { isAlive } from "../../base/process-identity.ts";
import { Heartbeat } from "../../runs/store/heartbeat.ts";
import { readRecord, writeRecord } from "../../runs/store/records.ts";
import { Driver } from "./driver.ts";
import { Study } from "./study.ts";
import { sumUp } from "./summary.ts";
import { Trials } from "./trials.ts";
import { Turn } from "./turns.ts";

const HANDOVER_POLL_MILLISECONDS = 50;
const INTERRUPTED: StopRequest = { reason: "interrupted", message: "", force: false };

/** Drives the search until it ends or is told to, and records how. */
export async function drive(turn: Turn, session: Omit<Session, "workspace">): Promise<void> {
  const heartbeat = new Heartbeat();
  heartbeat.add(turn.path("heartbeat"));
  const end = await driveToEnd(turn, session).catch((error): SearchEnd => {
    if (!isRecipeError(error)) session.dialog.notice(String(error?.stack));
    return { state: "failed", message: messageOf(error), exit_code: isRecipeError(error) ? error.exitCode : 3 };
  });
  // A driver that never began has told the command that started it, and one that gave way has not ended the search.
  if (existsSync(turn.path("ready")) && !turn.isSuperseded()) {
    end.warnings = await sumUp(turn, end).catch((error) => [messageOf(error)]);
  }
  writeRecord(turn.path("end.json"), end, { durable: true });
  heartbeat.stop();
}

async function driveToEnd(turn: Turn, session: Omit<Session, "workspace">): Promise<SearchEnd> {
  const { search } = turn;
  for (const earlier of Turn.allOf(search).filter(({ number }) => number < turn.number)) {
    while (await earlier.isGoing()) await sleep(HANDOVER_POLL_MILLISECONDS);
  }
  const [request, site] = [turn.request(), readRecord(search.path("site"), siteSchema)];
  const study = new Study(search, site?.python ?? [request.python as string]);
  let trials: Trials | undefined;
  try {
    trials = await Trials.open(search, request, site, session);
    await study.open();
    writeFileSync(turn.path("ready"), "");
    const isOrphan = (): boolean => request.foreground !== undefined && isAlive(request.foreground) === false;
    const interruption = (): StopRequest | "superseded" | undefined =>
      turn.isSuperseded() ? "superseded" : (turn.stopRequest() ?? (isOrphan() ? INTERRUPTED : undefined));
    return await new Driver(search.record, study, trials, request, interruption).run();
  } finally {
    study.close();
    await trials?.context.launcher.close();
  }
}
