// The connection to the cluster breaks while it is in use.
import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { signal } from "../rig/processes.mjs";
import { all, until } from "../rig/until.mjs";

/** Each run's follower outlives the break, and is told of every step once. */
const whileFollowed = (breakConnections) => async (runs, dice) => {
  await all(runs.map((run) => run.running()));
  const { site } = runs[0];
  const over = new AbortController();
  const heard = runs.map(() => []);
  const following = all(
    runs.map(async (run, index) => {
      for await (const { attempt, event } of run.handle.follow({ signal: over.signal })) {
        if (attempt === run.attempt && event.type === "step") heard[index].push(event.step);
      }
      assert.ok(over.signal.aborted, "the follower of a live run gave up");
    }),
  );
  const catchUp = () => {
    const now = runs.map((run) => run.journal.entries("saved").at(-1).step);
    const isCaughtUp = () => over.signal.aborted || heard.every((steps, index) => steps.at(-1) > now[index]);
    return Promise.race([until(isCaughtUp, "the followers to catch up"), following]);
  };
  try {
    await catchUp();
    site.link.down = true;
    breakConnections(site);
    await sleep(dice.pick([0, 1000, 3000]));
    site.link.down = false;
    await catchUp();
  } finally {
    site.link.down = false;
    over.abort();
  }
  await following;
  for (const steps of heard)
    assert.deepEqual(
      steps,
      steps.map((_, index) => steps[0] + index),
    );
  await all(runs.map((run) => run.goesOn()));
};

function killSshd(site) {
  const sessions = site.sshSessions();
  assert.ok(sessions.length > 0, "no connection was open");
  for (const session of sessions) signal(session, "SIGKILL");
}

/** However far the submission had come, the run then has one job or none, and says which. */
async function cutSubmissions(runs, dice) {
  await all(runs.map((run) => run.resting()));
  const { link } = runs[0].site;
  for (const run of runs) {
    for (let bytes = 2000 + dice.below(20_000), wasCut = false; !wasCut; bytes /= 2) {
      await run.resting();
      link.cutAfter = link.sent + bytes;
      await run.cli(["resume", run.dir, "--detach"]);
      wasCut = link.cutAfter === Number.POSITIVE_INFINITY;
      link.cutAfter = Number.POSITIVE_INFINITY;
      const { state } = await run.status();
      if (state === "pending" || state === "running") await run.begins();
      else await run.ends("failed|cancelled", /./);
    }
  }
  await all(runs.map((run) => run.running().then(() => run.goesOn())));
}

export const links = [
  { name: "slurm-sshd-restart", site: "cluster", share: 16, inflict: whileFollowed(killSshd) },
  { name: "slurm-cut-link", site: "cluster", share: 16, inflict: whileFollowed(({ link }) => link.cut()) },
  { name: "slurm-cut-submission", site: "cluster", share: 8, inflict: cutSubmissions },
];
