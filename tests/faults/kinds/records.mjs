// A record is zeroed, cut short or deleted. The run must still be shown, resumed and cleaned.
import assert from "node:assert/strict";
import { chownSync, copyFileSync, existsSync, rmSync, statSync, truncateSync, writeFileSync } from "node:fs";
import { until } from "../rig/until.mjs";
import { killWorker } from "./kills.mjs";
import { warn } from "./scheduler.mjs";

const DAMAGES = [
  (file) => writeFileSync(file, Buffer.alloc(statSync(file).size || 1)),
  (file, dice) => truncateSync(file, dice.below(Math.max(1, statSync(file).size - 2))),
  (file) => rmSync(file),
];

async function damage(run, record, dice) {
  const file = run.path(record.replace("N", run.attempt));
  await until(() => existsSync(file), `${record} to exist`, { seconds: 20 });
  dice.pick(DAMAGES)(file, dice);
  if (record.includes("events")) run.journal.mayGoBack.add(run.attempt + 1);
}

async function whileLive(run, record, dice) {
  await damage(run, record, dice);
  await run.goesOn();
  if (dice.below(3) === 0) await run.isProtected();
  await killWorker(run, dice);
}

/** Without the record of its end, the cause may be lost. Whatever is said then, the run is neither live nor done. */
async function afterEnd(run, record, dice) {
  const isCancelled = record.endsWith("stop.json") || dice.flip();
  await (isCancelled ? run.cancel() : killWorker(run, dice));
  await damage(run, record, dice);
  if (record.endsWith("exit.json")) {
    if (dice.flip()) rmSync(run.path("status.json"), { force: true });
    await run.isShownAs("failed|cancelled", /SIGKILL|cancelled|not known/);
  } else {
    await run.isShownAs(isCancelled ? "cancelled" : "failed", isCancelled ? /cancelled/ : /SIGKILL/);
  }
  if (dice.below(3) > 0) return;
  const { all } = await run.cli(["clean", run.dir, "--dry-run"]);
  assert.ok(all.includes(run.handle.id) && !all.includes("Keeping"), `the run cannot be cleaned: ${all}`);
}

const RECORDS = {
  run: ["run.json", whileLive, afterEnd],
  plan: ["attempts/N/plan.json", whileLive, afterEnd],
  status: ["status.json", whileLive, afterEnd],
  owner: ["attempts/N/owner.json", whileLive, afterEnd],
  exit: ["attempts/N/exit.json", afterEnd],
  stop: ["attempts/N/stop.json", afterEnd],
  events: ["attempts/N/events/rank-0.jsonl", whileLive, afterEnd],
  heartbeat: ["attempts/N/heartbeat", whileLive],
};

const kindOf = (name, record, moments) => async (run, dice) => {
  await run.running();
  // Every other record is written anew for each attempt. This one may be gone since an earlier fault.
  if (name === "run") copyFileSync(run.path("run.backup.json"), run.path(record));
  await dice.pick(moments)(run, record, dice);
};

/** The cluster's copy is damaged, and the job that is requeued has to read it. */
async function beforeRequeue(run, dice) {
  await run.running();
  const [record] = RECORDS[dice.pick(["run", "plan", "heartbeat"])];
  copyFileSync(run.path("run.backup.json"), run.path("run.json"));
  // The job's user has to be able to replace the file.
  chownSync(run.path("run.json"), statSync(run.path()).uid, statSync(run.path()).gid);
  await damage(run, record, dice);
  await run.goesOn();
  await warn(run);
}

export const records = [
  ...Object.entries(RECORDS).map(([name, [record, ...moments]]) => ({
    name: `damaged-${name}`,
    site: "local",
    share: 18,
    inflict: kindOf(name, record, moments),
  })),
  { name: "slurm-damaged-record", site: "job", share: 10, inflict: beforeRequeue },
];
