// Deals the faults out to runs that go side by side, and keeps the counts.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { killTrainer } from "../kinds/trainer.mjs";
import { diceFor } from "./dice.mjs";
import { TestKubernetes } from "./kubernetes.mjs";
import { TestBox, TestCluster, ThisMachine } from "./sites.mjs";
import { Subject } from "./subject.mjs";
import { all } from "./until.mjs";

const FAULTS_PER_RUN = 10;
const DEFAULT_LANES = 8;
/** A job takes one of a node's 32 CPUs. */
const MOST_JOBS = 30;
const SITES_HIT_AS_A_WHOLE = ["cluster", "whole-box"];

/** `counts` says how many faults each kind gets. A broken promise is printed and counted, and the rest goes on. */
export async function inflictAll(counts, { dir, isRoot, seed, lanes }) {
  const wanted = [...counts].filter(([, count]) => count > 0);
  const kinds = Object.fromEntries(wanted.map(([{ name }]) => [name, { faults: 0, failed: 0 }]));
  const report = { kinds, failures: [], finishedRuns: 0 };
  const width = lanes ?? DEFAULT_LANES;
  let subjects = 0;

  async function fail(what, error, runs) {
    const evidence = await all(runs.map((run) => run.abandon()));
    const failure = `${what}: ${error.stack}\n  after: ${runs[0]?.history.join(", ")}\n  see: ${evidence.join(" ")}`;
    for (const folder of evidence) writeFileSync(join(folder, "failure.txt"), failure);
    report.failures.push(failure);
    console.error(`FAILED ${failure}`);
  }

  /** Rounds in a seeded order. Each hits `size` runs, or as many as its kind has faults left. */
  function roundsAt(site, size) {
    const rounds = wanted.flatMap(([kind, count]) =>
      Array.from({ length: kind.site === site ? Math.ceil(count / size) : 0 }, (_, index) => {
        const dice = diceFor(`${seed} ${kind.name} ${index}`);
        return { kind, index, dice, hits: Math.min(size, count - index * size), order: dice.below(2 ** 30) };
      }),
    );
    return rounds.sort((a, b) => a.order - b.order);
  }

  async function finish(run) {
    try {
      await run.finish();
      if (!run.isRemoved) report.finishedRuns++;
    } catch (error) {
      await fail("finishing a run", error, [run]);
    }
  }

  async function lane(site, rounds) {
    let runs = [];
    for (let round = rounds.shift(); round; round = rounds.shift()) {
      const { kind, index, dice, hits } = round;
      const isUnfit = (run) => run.isRemoved || (kind.nodes ?? run.nodes) !== run.nodes;
      const isSpent = (run, place) => isUnfit(run) || run.history.length >= FAULTS_PER_RUN || place >= hits;
      await all(runs.filter(isSpent).map(finish));
      runs = runs.filter((run, place) => !isSpent(run, place));
      while (runs.length < hits) {
        runs.push(new Subject(site, join(dir, `run-${++subjects}`), diceFor(`${seed} run ${subjects}`), kind.nodes));
      }
      try {
        await sleep(dice.below(200));
        await kind.inflict(SITES_HIT_AS_A_WHOLE.includes(kind.site) ? runs : runs[0], dice);
        for (const run of runs) run.history.push(`${kind.name} ${index}`);
      } catch (error) {
        kinds[kind.name].failed++;
        await fail(`${kind.name} ${index}`, error, runs.splice(0));
      }
      kinds[kind.name].faults += hits;
    }
    await all(runs.map(finish));
  }

  async function onCluster(name, nodes, rounds, laneCount) {
    if (rounds.length === 0) return;
    const cluster = await TestCluster.start(join(dir, `${name}-site`), nodes);
    await all(Array.from({ length: laneCount }, () => lane(cluster, rounds))).finally(() => cluster.stop());
  }

  async function onBox(rounds, wholeRounds) {
    if (rounds.length + wholeRounds.length === 0) return;
    const box = await TestBox.start(join(dir, "box-site"), [1]);
    await all(Array.from({ length: width }, () => lane(box, rounds)))
      .then(() => lane(box, wholeRounds))
      .finally(() => box.stop());
  }

  async function onKubernetes(rounds) {
    if (rounds.length === 0) return;
    const cluster = await TestKubernetes.start(join(dir, "kubernetes-site"));
    const inNamespace = async (_, index) => lane(await cluster.namespace(`lane-${index}`), rounds);
    await all(Array.from({ length: Math.min(width, rounds.length) }, inNamespace)).finally(() => cluster.stop());
  }

  async function onTrainer([{ name }, kills]) {
    try {
      report.trainer = await killTrainer({ kills, seed, lanes: wanted.length === 1 ? lanes : 1 });
      kinds[name].faults = report.trainer.kills;
      report.finishedRuns += report.trainer.runs;
    } catch (error) {
      kinds[name].failed++;
      await fail(name, error, []);
    }
  }

  const [machine, localRounds] = [new ThisMachine(dir, isRoot), roundsAt("local", 1)];
  const jobs = Math.min(width, MOST_JOBS);
  const soFar = () => Object.values(kinds).reduce((sum, { faults }) => sum + faults, 0);
  const progress = setInterval(() => console.error(`${soFar()} faults so far`), 30_000);
  await all([
    ...Array.from({ length: width }, () => lane(machine, localRounds)),
    onCluster("job", [1, 2], roundsAt("job", 1), jobs),
    onCluster("cluster", [2], roundsAt("cluster", jobs), 1),
    onBox(roundsAt("box", 1), roundsAt("whole-box", width)),
    ...wanted.filter(([{ site }]) => site === "trainer").map(onTrainer),
  ])
    // Kubernetes needs a small machine to itself.
    .then(() => onKubernetes(roundsAt("kubernetes", 1)))
    .finally(() => clearInterval(progress));
  return report;
}
