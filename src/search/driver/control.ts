// Starts, stops and looks at a search's driver, on the machine where that runs.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { closeSync, existsSync, openSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { stopRequestSchema } from "../../../schemas/run.ts";
import { driverRequestSchema, type SearchView } from "../../../schemas/search.ts";
import { buildAtomically } from "../../base/atomic-folder.ts";
import { EnvironmentError, RecipeError, UsageError } from "../../base/errors.ts";
import { packageDir } from "../../base/install-paths.ts";
import { identify, isAlive, thisProcess } from "../../base/process-identity.ts";
import { recordText, writeRecord } from "../../runs/store/records.ts";
import type { SearchFolder } from "../folder.ts";
import { endOnRequest, Turn } from "./turns.ts";

const POLL_MILLISECONDS = 50;
/** A driver may be in the middle of a submission, which it has to see through. */
const STOP_MILLISECONDS = 60_000;

/** Each takes its argument as it comes out of JSON, since the call may be from another machine. */
export const driverCommands = { start, stop, look, remove };
export type DriverCommand = keyof typeof driverCommands;

/** Returns once the new driver has loaded the recipe and opened the study. One that is still going gives way to it. */
async function start(search: SearchFolder, request: unknown): Promise<SearchView> {
  const turn = new Turn(search, (Turn.allOf(search).at(-1)?.number ?? -1) + 1);
  const isOurs = buildAtomically(turn.dir, (dir) => {
    writeFileSync(join(dir, "request.json"), recordText(driverRequestSchema.parse(request)));
    writeFileSync(join(dir, "owner.json"), recordText(thisProcess()));
  });
  if (!isOurs) throw new UsageError(`Another process has just resumed ${search.id}. See: recipe status ${search.id}`);
  const log = openSync(turn.path("driver.log"), "a");
  const args = [join(packageDir(), "dist/search.mjs"), "drive", search.dir, String(turn.number)];
  const child = spawn(process.execPath, args, { stdio: ["ignore", log, log], detached: true });
  closeSync(log);
  await once(child, "spawn");
  writeRecord(turn.path("owner.json"), identify(child.pid as number));
  const isReady = (): boolean => existsSync(turn.path("ready"));
  while (!isReady() && (child.exitCode ?? child.signalCode) === null) await sleep(POLL_MILLISECONDS);
  child.unref();
  if (isReady() || turn.isSuperseded() || turn.stopRequest()) return look(search);
  const end = turn.end();
  throw new RecipeError(
    end?.message ?? `The search did not start. See ${turn.path("driver.log")}.`,
    end?.exit_code ?? 3,
  );
}

/** Returns once no further trial can start. The driver passes the request on to those that are going. */
async function stop(search: SearchFolder, given: unknown): Promise<SearchView> {
  const request = stopRequestSchema.parse(given);
  const turn = Turn.allOf(search).at(-1);
  if (!turn || turn.end()) return look(search);
  writeRecord(turn.path("stop.json"), request);
  for (const each of request.force ? Turn.allOf(search) : []) {
    const owner = each.owner();
    if (owner && isAlive(owner)) process.kill(owner.pid, "SIGKILL");
  }
  for (const deadline = performance.now() + STOP_MILLISECONDS; await turn.isGoing(); await sleep(POLL_MILLISECONDS)) {
    if (performance.now() < deadline) continue;
    throw new EnvironmentError(
      `The driver of ${search.id} does not answer. Kill it: recipe cancel ${search.id} --force`,
    );
  }
  return look(search);
}

async function look(search: SearchFolder): Promise<SearchView> {
  const turn = Turn.allOf(search).at(-1);
  // In this order: a driver that is seen gone has written all that it ever will.
  const isGoing = await turn?.isGoing();
  const [end, progress] = [turn?.end(), search.progress()];
  if (isGoing || turn?.isSuperseded()) return { state: "running", message: "", progress };
  if (end) return { state: end.state, message: end.message, warnings: end.warnings, progress };
  const request = turn?.stopRequest();
  if (request) return { ...endOnRequest(request), progress };
  const message = turn ? "the process that starts its trials was killed" : "it never started, or its folder is gone";
  return { state: "failed", message, progress };
}

async function remove(search: SearchFolder): Promise<SearchView> {
  const view = await look(search);
  if (view.state === "running") throw new UsageError("it is running");
  search.remove();
  return view;
}
