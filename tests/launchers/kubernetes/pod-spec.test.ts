import { expect, test } from "vitest";
import { helperPodSpec, mainContainer, podSpec } from "../../../launchers/kubernetes/pod-spec.ts";

const cluster = (pod) => ({ image: "torch", claim: "runs", dir: "/recipe", pod });
const OURS = { command: ["bash"], resources: { limits: { cpu: 2 } }, envFrom: [{ secretRef: { name: "ours" } }] };
const specWith = (pod) => podSpec(cluster(pod), OURS, { terminationGracePeriodSeconds: 45 });
const SHM = { name: "recipe-shm", mountPath: "/dev/shm" };
const CLAIM = { name: "recipe-claim", mountPath: "/recipe" };

test("a pod has the claim and shared memory, and no token", () => {
  expect(specWith({})).toEqual({
    automountServiceAccountToken: false,
    enableServiceLinks: false,
    restartPolicy: "Never",
    terminationGracePeriodSeconds: 45,
    containers: [
      {
        name: "main",
        image: "torch",
        terminationMessagePolicy: "FallbackToLogsOnError",
        ...OURS,
        volumeMounts: [SHM, CLAIM],
      },
    ],
    volumes: [
      { name: "recipe-shm", emptyDir: { medium: "Memory" } },
      { name: "recipe-claim", persistentVolumeClaim: { claimName: "runs" } },
    ],
  });
});

test.each([
  [{ tolerations: [{ key: "gpu" }] }, { tolerations: [{ key: "gpu" }] }],
  [{ automountServiceAccountToken: true }, { automountServiceAccountToken: true }],
  [{ terminationGracePeriodSeconds: 1 }, { terminationGracePeriodSeconds: 45 }],
  [{ containers: [{ name: "main", tty: true }] }, { containers: [{ image: "torch", tty: true }] }],
  [
    { volumes: [{ name: "data" }, { name: "recipe-shm", emptyDir: { sizeLimit: "1Gi" } }] },
    { volumes: [{ emptyDir: { medium: "Memory", sizeLimit: "1Gi" } }, { name: "data" }, { name: "recipe-claim" }] },
  ],
])("the user's settings lie over the defaults and under what must be so: %j", (pod, expected) => {
  expect(specWith(pod)).toMatchObject(expected);
});

test.each([
  [
    { image: "other", command: ["sh"] },
    { image: "torch", command: ["bash"] },
  ],
  [{ resources: { limits: { cpu: 1, "rdma/hca": 1 } } }, { resources: { limits: { cpu: 2, "rdma/hca": 1 } } }],
  [{ envFrom: [{ prefix: "A" }] }, { envFrom: [{ prefix: "A" }, ...OURS.envFrom] }],
  [{ volumeMounts: [{ ...SHM, name: "own" }] }, { volumeMounts: [{ ...SHM, name: "own" }, CLAIM] }],
  [{ volumeMounts: [{ ...CLAIM, name: "own" }] }, { volumeMounts: [SHM, CLAIM] }],
])("a container without a name is merged into the workers' own: %j", (container, expected) => {
  expect(specWith({ containers: [container] }).containers).toMatchObject([{ name: "main", ...expected }]);
});

test("a helper pod is placed like the others, but does not take their resources", () => {
  const containers = [{ resources: { limits: { "nvidia.com/gpu": 8 } } }];
  const spec = helperPodSpec(cluster({ containers, resourceClaims: [{}], nodeSelector: { zone: "a" } }), ["sleep"]);
  expect(spec).toMatchObject({ containers: [{ command: ["sleep"] }], nodeSelector: { zone: "a" } });
  expect(spec).not.toHaveProperty("resourceClaims");
  expect(Object.keys(mainContainer(spec).resources.limits)).toEqual(["cpu", "memory"]);
});

test("a helper pod gets a token only with an account of its own", () => {
  expect(helperPodSpec(cluster({}), []).automountServiceAccountToken).toBe(false);
  expect(helperPodSpec(cluster({ serviceAccountName: "workers" }), [], "driver")).toMatchObject({
    serviceAccountName: "driver",
    automountServiceAccountToken: true,
  });
});
