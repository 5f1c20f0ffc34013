// Commands that meet each other, or a run that is changing.
import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { all } from "../rig/until.mjs";

const resuming = (run) => ["resume", run.dir, "launcher.max_restarts=0", "--detach"];
const atOnce = (run, dice, commands) => all(commands.map((args) => sleep(dice.below(150)).then(() => run.cli(args))));

async function resumeTwice(run, dice) {
  await run.resting();
  const results = await atOnce(run, dice, [resuming(run), resuming(run)]);
  const said = results.map((result) => result.all).join("\n");
  assert.deepEqual(results.map(({ exitCode }) => exitCode).sort(), [0, 2], said);
  await run.begins();
  await run.goesOn();
}

async function resumeAndClean(run, dice) {
  await run.resting();
  const [resume, clean] = await atOnce(run, dice, [resuming(run), ["clean", run.dir, "--yes"]]);
  const said = `${resume.all}\n${clean.all}`;
  assert.doesNotMatch(said, /ENOENT|\n\s+at /, `a command lost the race without a clear error: ${said}`);
  if (resume.exitCode === 0) return run.begins().then(() => run.goesOn());
  // Each may have given way to the other.
  if (existsSync(run.dir)) await run.isShownAs("failed|cancelled", /./);
  else run.isRemoved = true;
}

/** No attempt starts once `cancel` has returned. */
export async function cancelForGood(run, dice) {
  await run.handle.cancel({ force: dice.flip() });
  const starts = run.journal.entries("start");
  await run.ends("cancelled", /cancelled/);
  await sleep(1000);
  assert.deepEqual(run.journal.entries("start"), starts, "a cancelled run went on");
  await run.isShownAs("cancelled", /cancelled/);
  run.attempt = starts.at(-1).attempt;
}

async function cancelDuringRestart(run, dice) {
  await run.resting();
  await run.resume({ restarts: 1 });
  await run.begins();
  run.strike(run.find("worker", dice), "SIGKILL");
  await sleep(dice.pick([0, 5, 20, 50, 150, 400]));
  await cancelForGood(run, dice);
}

async function cancelDuringRequeue(run, dice) {
  await run.running();
  run.strike(run.find("batch-shell"), "SIGUSR1");
  await sleep(dice.pick([0, 100, 200, 400, 800, 3000]));
  await cancelForGood(run, dice);
}

async function readWhileLive(run, dice) {
  await run.running();
  const readers = [["verify"], ["report"], ["clean", "--dry-run"], ["logs"], ...(run.site.on ? [["pull"]] : [])];
  const commands = [dice.pick(readers), dice.pick(readers)].map(([name, ...flags]) => [name, run.dir, ...flags]);
  for (const { all: said, signal } of await atOnce(run, dice, commands)) {
    assert.ok(!signal && !/ENOENT|\n\s+at |unknown (command|option)/.test(said), said);
  }
  await run.goesOn();
  assert.ok(!existsSync(run.path(`attempts/${run.attempt}/stop.json`)), "a reader asked the run to stop");
}

export const races = [
  { name: "race-resume-resume", site: "local", share: 20, inflict: resumeTwice },
  { name: "race-resume-clean", site: "local", share: 15, inflict: resumeAndClean },
  { name: "race-cancel-restart", site: "local", share: 25, inflict: cancelDuringRestart },
  { name: "race-readers", site: "local", share: 25, inflict: readWhileLive },
  { name: "slurm-race-resume-resume", site: "job", share: 6, inflict: resumeTwice },
  { name: "slurm-race-cancel-requeue", site: "job", share: 12, inflict: cancelDuringRequeue },
  { name: "slurm-race-readers", site: "job", share: 10, inflict: readWhileLive },
  { name: "box-race-resume-resume", site: "box", share: 6, inflict: resumeTwice },
  { name: "box-race-cancel-restart", site: "box", share: 6, inflict: cancelDuringRestart },
  { name: "box-race-readers", site: "box", share: 8, inflict: readWhileLive },
  { name: "kubernetes-race-resume-resume", site: "kubernetes", share: 4, inflict: resumeTwice },
  { name: "kubernetes-race-readers", site: "kubernetes", share: 5, inflict: readWhileLive },
];
