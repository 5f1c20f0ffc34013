import { expect, test } from "vitest";
import { judgeQuotas } from "../../../launchers/kubernetes/quotas.ts";

const GPUS = "requests.nvidia.com/gpu";
const job = (resources) => ({ spec: { parallelism: 3, template: { spec: { containers: [{ resources }] } } } });
const quota = (hard, used, spec) => ({ metadata: { name: "team" }, spec, status: { hard, used } });
const judge = (key, hard, used, resources) =>
  judgeQuotas([quota({ [key]: hard }, { [key]: used })], [job(resources)], 1);
const FITS = { problems: [], warnings: [] };

test.each([
  [GPUS, "5", { limits: { "nvidia.com/gpu": 2 } }, "6"],
  ["cpu", "250m", { requests: { cpu: "100m" } }, "0.3"],
  ["limits.cpu", "5", { requests: { cpu: 1 }, limits: { cpu: 2 } }, "6"],
  ["requests.memory", "3G", { limits: { memory: "1Gi" } }, "3Gi"],
  ["limits.memory", "1e9", { limits: { memory: "512Mi" } }, "1.5Gi"],
  ["ephemeral-storage", "1Gi", { requests: { "ephemeral-storage": "1Gi" } }, "3Gi"],
  ["pods", "2", undefined, "3"],
  ["count/pods", "0", {}, "3"],
])("a run of three pods can never fit a quota on %s of %s", (key, hard, resources, needs) => {
  const problem = `The quota team allows ${hard} of ${key}, and one run needs ${needs}. Ask for less, or for a larger quota.`;
  expect(judge(key, hard, "0", resources)).toEqual({ problems: [problem], warnings: [] });
});

test.each([
  [GPUS, "8", "2", { limits: { "nvidia.com/gpu": 2 } }],
  ["cpu", "300m", "0", { requests: { cpu: "100m" } }],
  ["cpu", "1", "700m", { requests: { cpu: 0.1 } }],
  ["requests.cpu", "3", "0", { requests: { cpu: 1 }, limits: { cpu: 2 } }],
  ["memory", "1Ei", "0", { requests: { memory: "1Ti" } }],
  // Kubernetes enforces a quota on GPUs only under the name that begins with `requests.`.
  ["nvidia.com/gpu", "1", "0", { limits: { "nvidia.com/gpu": 2 } }],
  ["limits.nvidia.com/gpu", "1", "0", { limits: { "nvidia.com/gpu": 2 } }],
])("it fits a quota on %s of %s, of which %s are used", (key, hard, used, resources) => {
  expect(judge(key, hard, used, resources)).toEqual(FITS);
});

test("runs that have to wait for a quota get one warning between them", () => {
  const jobs = [1, 2].map(() => job({ limits: { "nvidia.com/gpu": 2 } }));
  expect(judgeQuotas([quota({ [GPUS]: "8" }, { [GPUS]: "3" })], jobs, 2)).toEqual({
    problems: [],
    warnings: [`warning: the quota team allows 8 of ${GPUS}, and 3 are in use, so a run that needs 6 will wait.`],
  });
});

test("a launch must fit a quota on Jobs as a whole", () => {
  const quotas = [quota({ "count/jobs.batch": "10" }, { "count/jobs.batch": "8" })];
  expect(judgeQuotas(quotas, [job()], 2)).toEqual(FITS);
  expect(judgeQuotas(quotas, [job()], 3).problems).toEqual([expect.stringMatching(/8 are in use, .* makes 3\./)]);
});

test("a quota that applies only to some pods, or has no status yet, is not judged", () => {
  const scoped = [{ scopes: ["BestEffort"] }, { scopeSelector: {} }].map((spec) => quota({ pods: "0" }, {}, spec));
  expect(judgeQuotas([...scoped, { metadata: { name: "new" } }], [job()], 1)).toEqual(FITS);
});
