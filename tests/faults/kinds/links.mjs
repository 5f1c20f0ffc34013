// The connection to the cluster breaks while it is in use.
import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { argumentsOf, family, signal } from "../rig/processes.mjs";
import { all, until } from "../rig/until.mjs";

/** Each run's follower outlives the break, and is told of every step once. */
const whileFollowed = (disturb) => async (runs, dice) => {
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
    await Promise.race([disturb(site, dice), following]);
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

const outage = (breakConnections) => async (site, dice) => {
  site.link.down = true;
  breakConnections(site);
  await sleep(dice.pick([0, 1000, 3000]));
  site.link.down = false;
};

const cutLink = outage(({ link }) => link.cut());

/** Each call of kubectl has a connection of its own, so the cut waits for one. */
async function cutCall(site, dice) {
  await new Promise((resolve) => site.link.afterReceiving(dice.below(30_000), resolve));
  await cutLink(site, dice);
}

async function deleteAccessPod(site, dice) {
  const pods = await site.accessPods();
  assert.ok(pods.length > 0, "no pod gave access to the claim");
  await site.remove("pod", pods, { hasGrace: dice.flip() });
}

function killSshd(site) {
  const sessions = site.sshSessions();
  assert.ok(sessions.length > 0, "no connection was open");
  for (const session of sessions) signal(session, "SIGKILL");
}

/** Each of these breaks a resume once it has sent so many bytes, and says whether it came that far. */
async function cutResume(run, bytes) {
  const { link } = run.site;
  link.cutAfter = link.sent + bytes;
  await run.cli(["resume", run.dir, "--detach"]);
  const wasCut = link.cutAfter === Number.POSITIVE_INFINITY;
  link.cutAfter = Number.POSITIVE_INFINITY;
  return wasCut;
}

/** As when the laptop's battery runs out, the command cannot undo what it has begun. */
async function killResumeWhen(run, isDue) {
  const command = run.cli(["resume", run.dir, "--detach"]);
  await until(() => command.exitCode !== null || isDue(command), "the resume to get on", { milliseconds: 2 });
  for (const each of family(command.pid)) signal(each, "SIGKILL");
  run.site.link.cut();
  return (await command).signal === "SIGKILL";
}

function killResume(run, bytes) {
  const limit = run.site.link.sent + bytes;
  return killResumeWhen(run, () => run.site.link.sent > limit);
}

/** The moment between two calls of kubectl is too short for a random choice to find. */
function killResumeWithoutService(run) {
  const makesService = (each) => argumentsOf(each).join(" ").endsWith("create --validate=false --filename=-");
  return killResumeWhen(run, ({ pid }) => family(pid).some(makesService));
}

/** However far the submission had come, the run then has one job or none, and says which. */
const breakingSubmissions = (breakResume) => async (runs, dice) => {
  await all(runs.map((run) => run.resting()));
  const { submissionBytes } = runs[0].site;
  for (const run of runs) {
    for (let bytes = 2000 + dice.below(submissionBytes), wasCut = false; !wasCut; bytes /= 2) {
      await run.resting();
      wasCut = await breakResume(run, bytes);
      assert.ok(wasCut || bytes > 1, "the resume could not be broken");
      const { state } = await run.status();
      if (state === "pending" || state === "running") await run.begins();
      else await run.ends("failed|cancelled", /./);
    }
  }
  await all(runs.map((run) => run.running().then(() => run.goesOn())));
};

const alone = (inflict) => (run, dice) => inflict([run], dice);

export const links = [
  { name: "slurm-sshd-restart", site: "cluster", share: 16, inflict: whileFollowed(outage(killSshd)) },
  { name: "slurm-cut-link", site: "cluster", share: 16, inflict: whileFollowed(cutLink) },
  { name: "slurm-cut-submission", site: "cluster", share: 8, inflict: breakingSubmissions(cutResume) },
  { name: "box-sshd-restart", site: "whole-box", share: 10, inflict: whileFollowed(outage(killSshd)) },
  { name: "box-cut-link", site: "whole-box", share: 10, inflict: whileFollowed(cutLink) },
  { name: "box-cut-submission", site: "whole-box", share: 6, inflict: breakingSubmissions(cutResume) },
  { name: "box-kill-submission", site: "whole-box", share: 6, inflict: breakingSubmissions(killResume) },
  {
    name: "kubernetes-delete-access-pod",
    site: "kubernetes",
    share: 5,
    inflict: alone(whileFollowed(deleteAccessPod)),
  },
  { name: "kubernetes-cut-link", site: "kubernetes", share: 5, inflict: alone(whileFollowed(cutCall)) },
  { name: "kubernetes-cut-submission", site: "kubernetes", share: 6, inflict: alone(breakingSubmissions(cutResume)) },
  { name: "kubernetes-kill-submission", site: "kubernetes", share: 6, inflict: alone(breakingSubmissions(killResume)) },
  {
    name: "kubernetes-kill-submission-before-service",
    site: "kubernetes",
    share: 3,
    nodes: 2,
    inflict: alone(breakingSubmissions(killResumeWithoutService)),
  },
];
