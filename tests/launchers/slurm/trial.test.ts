import { expect, test } from "vitest";
import { trialFindings } from "../../../launchers/slurm/trial/findings.ts";
import { largestTrial, trialPlan } from "../../../launchers/slurm/trial/plan.ts";
import { clusterSchema } from "../../../schemas/cluster.ts";
import { toSeconds } from "../../../schemas/duration.ts";

const ROWS = `cpu*|c1|1-infinite|(null)
cpu*|c2|1-infinite|(null)
gpu|g1|1-infinite|gpu:a100:4(S:0,1),nvme:1
gpu|g2|1-infinite|gpu:1
gpu|c1|1-infinite|(null)
debug|g1|1|gpu:a100:4(S:0,1)
debug|g2|1|gpu:1
alone|g2|1-infinite|gpu:1`;

test.for([
  [undefined, 2, 0],
  ["gpu", 2, 1],
  ["debug", 1, 2],
  ["alone", 1, 1],
  ["unknown", 1, 0],
])("the trial on partition %s has %i nodes with %i GPUs", ([partition, nodes, gpus]) => {
  expect(largestTrial(ROWS, partition)).toEqual({ nodes, gpus });
});

function gpuFindings(...gpus) {
  const common = { start: { node: "n" }, peers: { unseen: [] }, torch: { version: "2.11", cuda: "12.8" } };
  const ranks = gpus.map((gpu, rank) => ({ ...common, rank, gpu }));
  const findings = trialFindings({ name: "lab", wantsGpus: true }, { ranks, status: {} });
  return findings.filter(({ name }) => name === "gpu").map(({ ok, message }) => `${ok} ${message}`);
}

test("each rank needs a working GPU of its own", () => {
  const gpu = { uuid: "a", name: "H100", bytes: 8e10 };
  expect(gpuFindings(gpu, gpu, { visible: "0", count: 1 }, { error: "no kernel image" })).toEqual([
    expect.stringMatching(/^true rank 0 on n: H100, 74.5 GiB/),
    expect.stringMatching(/^false rank 1 on n has the same GPU as rank 0.*`srun`/),
    expect.stringMatching(/^false rank 2 on n has no GPU: PyTorch sees 1 GPU, and CUDA_VISIBLE_DEVICES is 0.*`sbatch`/),
    expect.stringMatching(/^false rank 3 on n cannot use its GPU \(no kernel image\).*`python`/),
  ]);
});

test.for([
  ["infinite", [], 300, 250, 90],
  ["3:00", [], 180, 130, 90],
  ["infinite", ["launcher.time=3"], 180, 130, 90],
  ["infinite", ["launcher.time=15m"], 900, 850, 90],
  ["infinite", ["launcher.grace=295"], 300, 295, 45],
  ["infinite", ["launcher.time=2", "launcher.grace=250"], 120, 250, 130],
])(
  "under a limit of %s and with %j, the ranks wait until the warning is due",
  async ([most, overrides, ...expected]) => {
    const login = {
      cluster: clusterSchema.parse({ dir: "/d" }),
      ask: async () => [{ data: `cpu*|c1|1|(null)|${most}` }],
    };
    const { launcher, config } = await trialPlan(login, overrides);
    expect([toSeconds(launcher.time), toSeconds(launcher.grace), config.warning_seconds]).toEqual(expected);
  },
);

test.for([
  ["BeginTime", true],
  ["starting", true],
  ["JobHoldMaxRequeue", false],
])("a requeued job that waits with the reason %s and has no exit record passes: %s", ([reason, ok]) => {
  const ranks = [{ rank: 0, start: { node: "n" }, peers: { unseen: [] }, warning: { signal: "SIGUSR1" } }];
  const status = { state: "pending", message: `job 7 was requeued: ${reason}` };
  const findings = trialFindings({ name: "lab", signal: "SIGUSR1" }, { ranks, status });
  expect(findings.find(({ name }) => name === "requeue").ok).toBe(ok);
});
