// The disk that holds the run fills up, and is freed once the run has ended.
import { appendFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { all } from "../rig/until.mjs";

function fill(file) {
  try {
    for (const zeros = Buffer.alloc(1 << 20); ; ) appendFileSync(file, zeros);
  } catch (error) {
    if (error.code !== "ENOSPC") throw error;
  }
}

async function fillDisk(runs) {
  await all(runs.map((run) => run.running()));
  const filler = join(runs[0].site.diskOf(runs[0]), "filler");
  // Whatever is freed is taken at once, as another user's job would take it.
  const filling = setInterval(() => fill(filler), 50);
  try {
    await all(runs.map((run) => run.ends("failed", /space|full/)));
  } finally {
    clearInterval(filling);
    rmSync(filler, { force: true });
  }
  await all(runs.map((run) => run.isShownAs("failed", /space|full/)));
}

export const disk = [
  { name: "full-disk", site: "local", needsRoot: true, share: 40, inflict: (run) => fillDisk([run]) },
  { name: "slurm-full-disk", site: "cluster", share: 16, inflict: fillDisk },
  { name: "box-full-disk", site: "whole-box", share: 10, inflict: fillDisk },
];
