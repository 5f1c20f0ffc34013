// Breaks real runs, on this machine and on the test clusters, and checks from outside that every promise still holds.
//
// Usage: npm run faults -- [--faults 1000] [--kinds a,b] [--except a,b] [--each N] [--kills N] [--seed 1] [--lanes 8] [--json]
//   --faults  how many faults in all, shared out among the kinds
//   --kinds   only these kinds. A name that ends in * stands for all that begin so
//   --except  all but these kinds, named in the same way
//   --each    this many faults of each kind, in place of --faults
//   --kills   how many kills of the real trainer. If it is the only choice, no other kind is run
//   --lanes   how many runs go at once at each site
// It needs Linux. The clusters, the small disks and the containers need root, and are left out without it.
// Few machines can run the test Kubernetes, so its kinds are left out where it cannot start, also under CI.
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { execa } from "execa";
import { devPython, setUpDevPython } from "../../scripts/dev-python.mjs";
import { findKubernetesObstacle } from "../support/kubernetes-cluster.mjs";
import { containers } from "./kinds/containers.mjs";
import { disk } from "./kinds/disk.mjs";
import { kills } from "./kinds/kills.mjs";
import { links } from "./kinds/links.mjs";
import { nan } from "./kinds/nan.mjs";
import { pods } from "./kinds/pods.mjs";
import { races } from "./kinds/races.mjs";
import { reboot } from "./kinds/reboot.mjs";
import { records } from "./kinds/records.mjs";
import { scheduler } from "./kinds/scheduler.mjs";
import { suspensions } from "./kinds/suspensions.mjs";
import { inflictAll } from "./rig/lanes.mjs";

// A kind's `site` is "local", "job" (one job among others on Slurm), "box", "kubernetes" or "trainer". At "cluster" and
// "whole-box" it hits every run on Slurm or on the box at once, and gets them all. Its `share` is its weight when the
// faults are shared out, and `nodes` is how many its run must have, if that matters.
const TRAINER = { name: "kill-trainer", site: "trainer", share: 8 };
const KINDS = [
  kills,
  suspensions,
  disk,
  records,
  containers,
  nan,
  races,
  scheduler,
  links,
  reboot,
  pods,
  TRAINER,
].flat();
const SITES_WITH_SSHD = ["job", "cluster", "box", "whole-box"];

const text = { type: "string" };
const { values: options } = parseArgs({
  options: {
    faults: text,
    kinds: text,
    except: text,
    each: text,
    kills: text,
    seed: text,
    lanes: text,
    json: { type: "boolean" },
  },
});

function refuse(message) {
  console.error(`error: ${message}`);
  process.exit(2);
}

function number(name, fallback, least = 1) {
  if (options[name] === undefined) return fallback;
  if (!/^\d+$/.test(options[name]) || Number(options[name]) < least)
    refuse(`--${name} takes a whole number, ${least} or more.`);
  return Number(options[name]);
}

function chooseKinds() {
  if (options.kinds) return kindsCalled(options.kinds);
  if (options.kills && !options.faults && !options.each) return [TRAINER];
  const unwanted = options.except ? kindsCalled(options.except) : [];
  return KINDS.filter((kind) => !unwanted.includes(kind));
}

function kindsCalled(names) {
  const named = names.split(",").flatMap((word) => {
    const found = KINDS.filter(({ name }) => (word.endsWith("*") ? name.startsWith(word.slice(0, -1)) : name === word));
    if (found.length === 0)
      refuse(`no kind is called ${word}. The kinds are ${KINDS.map(({ name }) => name).join(", ")}.`);
    return found;
  });
  return [...new Set(named)];
}

/** Each fault goes to the kind that is furthest behind its share, so every kind gets one before any gets two. */
function shareOut(kinds) {
  const counts = new Map(kinds.map((kind) => [kind, number("each", 0)]));
  const progress = (kind) => counts.get(kind) / kind.share;
  for (let left = options.each ? 0 : number("faults", 1000); left > 0; left--) {
    const kind = kinds.reduce((a, b) => (progress(b) < progress(a) ? b : a));
    counts.set(kind, counts.get(kind) + 1);
  }
  if (options.kills) counts.set(TRAINER, number("kills", 0, 0));
  return counts;
}

const chosen = chooseKinds();
const isRoot = process.getuid() === 0 && !(await execa("unshare", ["--mount", "true"], { reject: false })).failed;
if (isRoot && !process.env.RECIPE_FAULTS_HAS_MOUNTS) {
  // In a mount namespace of its own, the campaign's small disks vanish with it, however it ends.
  const settings = { env: { RECIPE_FAULTS_HAS_MOUNTS: "1" }, stdio: "inherit", reject: false };
  process.exit((await execa("unshare", ["--mount", ...process.argv], settings)).exitCode ?? 1);
}
const leftOut = [];
function leaveOut(isAffected, reason, { isAllowed }) {
  const kinds = chosen.filter(isAffected);
  if (kinds.length === 0) return;
  leftOut.push(...kinds);
  const message = `${reason}: ${kinds.map(({ name }) => name).join(", ")}`;
  if (!isAllowed || leftOut.length === chosen.length) refuse(message);
  console.error(`Left out, because ${message}`);
}
const lacksRoot = ({ needsRoot, site }) => !isRoot && (needsRoot || SITES_WITH_SSHD.includes(site));
leaveOut(lacksRoot, "these kinds need root and its namespaces", { isAllowed: !process.env.CI });
const obstacle = findKubernetesObstacle();
leaveOut(({ site }) => obstacle && site === "kubernetes", obstacle, { isAllowed: true });
const counts = shareOut(chosen.filter((kind) => !leftOut.includes(kind)));

if (!process.env.RECIPE_PYTHON) setUpDevPython();
process.env.RECIPE_PYTHON ??= devPython;
// Node reads these certificates at every start, which nothing here needs.
delete process.env.NODE_EXTRA_CA_CERTS;
const dir = mkdtempSync(join(tmpdir(), "recipe-faults-"));
const began = performance.now();
const report = await inflictAll(counts, { dir, isRoot, seed: number("seed", 1, 0), lanes: number("lanes", undefined) });
const sum = (column) => Object.values(report.kinds).reduce((total, row) => total + row[column], 0);
const summary = {
  faults: sum("faults"),
  failed: report.failures.length,
  seconds: Math.round((performance.now() - began) / 1000),
};

if (options.json) console.log(JSON.stringify({ ...summary, ...report }));
else {
  console.table(report.kinds);
  console.log(
    `${summary.faults} faults of ${Object.keys(report.kinds).length} kinds in ${summary.seconds} s. ` +
      `${report.finishedRuns} runs ended equal to an unbroken one, and ${summary.failed} checks failed.`,
  );
}
if (summary.failed === 0) rmSync(dir, { recursive: true });
process.exit(summary.failed === 0 ? 0 : 1);
