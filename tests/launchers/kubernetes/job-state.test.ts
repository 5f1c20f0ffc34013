import { expect, test } from "vitest";
import { jobState } from "../../../launchers/kubernetes/job-state.ts";
import { LABELS, Listing, releasePatch, stuckPod } from "../../../launchers/kubernetes/objects.ts";

const job = ({ labels = {}, suspend = false, conditions = [] } = {}) => ({
  metadata: { name: "run", uid: "job", labels },
  spec: { parallelism: 2, suspend },
  status: { conditions },
});
const pod = (phase, status = {}, metadata = {}) => ({
  metadata: { name: "run-0", uid: "pod", labels: { [LABELS.job]: "run" }, ...metadata },
  spec: { nodeName: "node" },
  status: { phase, ...status },
});
const main = (state) => ({ containerStatuses: [{ name: "main", state }] });
const exited = (exitCode, reason, metadata) => pod("Failed", main({ terminated: { exitCode, reason } }), metadata);
const warning = (uid, reason, message) => ({ involvedObject: { uid }, reason, message });

const running = pod("Running");
const unplaced = {
  ...pod("Pending", { conditions: [{ type: "PodScheduled", status: "False", message: "Insufficient cpu" }] }),
  spec: {},
};
const pulling = pod("Pending", main({ waiting: { reason: "ImagePullBackOff", message: "no such image" } }));
const creating = pod("Pending", main({ waiting: { reason: "ContainerCreating" } }));
const failedJob = job({ conditions: [{ type: "Failed", status: "True", message: "backoff limit" }] });
const heldJob = job({ labels: { [LABELS.held]: "true" }, suspend: true });
const overQuota = warning("job", "FailedCreate", "Error creating: exceeded quota");

const stateOf = (seen) =>
  jobState({ name: "run", job: job(), pods: [running, running], warnings: [], isBegun: true, ...seen });

test.each([[job()], [failedJob], [undefined]])("the run's own last record outranks Kubernetes (%#)", (job) => {
  const exit = { code: 0, cause: "exited", succeeded: true };
  expect(stateOf({ job, exit })).toEqual({ phase: "ended", exit });
});

test.each([
  ["all its pods run", {}, "Job run"],
  ["it restarts in the same pods", { exit: { next: "restart" } }, "Job run"],
  ["a quota refused a pod only earlier", { warnings: [overQuota] }, "Job run"],
  ["its Job's failure is not true", { job: job({ conditions: [{ type: "Failed", status: "False" }] }) }, "Job run"],
  ["a deleted Job's pods still save", { job: undefined, isCancelled: true }, "the pods of the Job run are ending"],
  ["a failed Job's pods still save", { job: failedJob }, "the pods of the Job run are ending"],
])("a run is running while %s", (_, seen, detail) => {
  expect(stateOf(seen)).toEqual({ phase: "running", detail });
});

test.each([
  [{ isBegun: false }, "the pods of the Job run are starting"],
  [{ isBegun: false, pods: [creating, creating] }, "the pods of the Job run are starting"],
  [{ exit: { next: "requeue" } }, "the Job run is waiting for new pods"],
  [{ pods: [exited(75, "Error")] }, "the Job run is waiting for new pods"],
  [{ job: heldJob, pods: [], heldFor: "waiting for its turn" }, "waiting for its turn"],
  [{ job: job({ suspend: true }), pods: [] }, "the Job run is suspended"],
  [
    { job: job({ suspend: true, labels: { [LABELS.kueue]: "team" } }), pods: [] },
    "waiting to be admitted by the queue team",
  ],
  [{ pods: [unplaced, unplaced] }, "no node fits: Insufficient cpu"],
  [{ pods: [running, unplaced] }, "1 of 2 pods are placed, and no node fits: Insufficient cpu"],
  [{ pods: [creating, pulling] }, "a container cannot start: ImagePullBackOff: no such image"],
  [{ pods: [creating], warnings: [warning("pod", "FailedMount", "no claim")] }, "a container cannot start: no claim"],
  [{ pods: [running], warnings: [overQuota] }, "1 of 2 pods are placed, and a pod is refused: exceeded quota"],
  [{ pods: [], warnings: [warning("other", "FailedCreate", "no")] }, "the Job run is waiting for new pods"],
])("a pending run says what it waits for (%#)", (seen, detail) => {
  expect(stateOf(seen)).toEqual({ phase: "pending", detail });
});

test.each([
  [{ job: undefined, isCancelled: true, isBegun: false }, "cancelled", "cancelled before it started"],
  [{ job: undefined, mayBeUnsubmitted: true, isBegun: false }, "lost", "the job was never submitted"],
  [{ job: undefined, mayBeUnsubmitted: true }, "lost", "the Job run is gone"],
  [{ job: undefined, exit: { next: "requeue", cause: "lost", message: "no pod 1" } }, "lost", "no pod 1, and the Job"],
  [
    {
      job: failedJob,
      pods: [
        pod("Failed", { reason: "Evicted", conditions: [{ type: "DisruptionTarget", status: "True" }] }),
        exited(137, "OOM"),
      ],
    },
    "lost",
    "OOM",
  ],
  [{ job: heldJob }, "lost", "should have started it is no longer running"],
  [{ job: failedJob }, "lost", "the Job run has ended: backoff limit"],
  [{ job: failedJob, pods: [exited(1, "Error")] }, "lost", "the pod run-0 failed (exit code 1)"],
  [{ job: failedJob, pods: [pod("Failed", { reason: "OutOfcpu", message: "full\n" })] }, "lost", "(OutOfcpu): full"],
  [
    {
      job: failedJob,
      pods: [exited(75), exited(143), exited(1, "", { deletionTimestamp: "now" }), exited(137, "OOM")],
    },
    "lost",
    "the pod run-0 failed (OOM, exit code 137)",
  ],
])("a run that can no longer record its end is given one (%#)", (seen, cause, message) => {
  const exit = { code: 1, cause, message: expect.stringContaining(message) };
  expect(stateOf({ pods: [], ...seen })).toMatchObject({ phase: "ended", exit });
});

test.each([
  [[job()], [], false],
  [[failedJob], [running], false],
  [[], [running], false],
  [[failedJob], [exited(1)], true],
  [[], [pod("Running", {}, { labels: { [LABELS.job]: "other" } })], true],
])("a Job is over once it has ended and none of its pods runs (%#)", (jobs, pods, isOver) => {
  expect(new Listing(jobs, pods).isOver("run")).toBe(isOver);
});

test("a released Job stays suspended only if Kueue is to admit it", () => {
  expect(releasePatch(undefined)).toEqual({ metadata: { labels: { [LABELS.held]: null } }, spec: { suspend: false } });
  expect(releasePatch("team")).toMatchObject({
    metadata: { labels: { [LABELS.kueue]: "team" } },
    spec: { suspend: true },
  });
});

test("a pod is stuck if it got its node too long ago, and has not started", () => {
  const placed = { type: "PodScheduled", status: "True", lastTransitionTime: "1970-01-01T00:01:00Z" };
  const [stuck, started] = [pulling, running].map(({ status }) =>
    pod(status.phase, { ...status, conditions: [placed] }),
  );
  expect(stuckPod([stuck], 59)).toBeUndefined();
  expect(stuckPod([unplaced, started], 61)).toBeUndefined();
  expect(stuckPod([stuck], 61)).toMatch(/^the pod run-0 was given a node .*placement_timeout: ImagePullBackOff/);
});
