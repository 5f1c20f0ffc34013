// The loss turns to NaN. The loop goes on saving, and the final checksum shows if one of those saves was resumed.
async function turnToNan(run) {
  await run.running();
  run.order(`nan-${run.attempt}`);
  await run.ends("failed", /finiteLoss/);
}

export const nan = [
  { name: "nan", site: "local", share: 35, inflict: turnToNan },
  { name: "slurm-nan", site: "job", share: 10, inflict: turnToNan },
  { name: "box-nan", site: "box", share: 8, inflict: turnToNan },
  { name: "kubernetes-nan", site: "kubernetes", share: 5, inflict: turnToNan },
];
