import { readFileSync, realpathSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { execa, execaSync } from "execa";
import { devEnvironment, devPython } from "../../scripts/dev-python.mjs";
import { root } from "../../scripts/shell.mjs";

const script = join(root, "tests/support/test-kubernetes");
const RBAC = "rbac.authorization.k8s.io";

/** What the manual says that a user and the driver need, and no more. */
export const RULES = {
  user: [
    { apiGroups: ["batch"], resources: ["jobs"], verbs: ["create", "get", "list", "patch", "delete"] },
    { apiGroups: [""], resources: ["pods"], verbs: ["get", "list", "delete"] },
    { apiGroups: [""], resources: ["pods/exec", "services", "secrets"], verbs: ["create"] },
    { apiGroups: [""], resources: ["events", "persistentvolumeclaims", "resourcequotas"], verbs: ["list"] },
  ],
  driver: [
    { apiGroups: ["batch"], resources: ["jobs"], verbs: ["list", "patch", "delete"] },
    { apiGroups: [""], resources: ["pods"], verbs: ["list"] },
  ],
};

/** The role "edit" has this too, with which `kubectl exec` takes another protocol. */
const WEB_SOCKETS = { apiGroups: [""], resources: ["pods/exec"], verbs: ["get"] };

/** The test cluster in `dir`. It is itself the namespace `lab`, and `namespace` makes others like it. */
export function kubernetesAt(dir) {
  const program = join(dir, "bin/kubectl");
  const admin = async (words, objects) => {
    const input = objects && JSON.stringify({ apiVersion: "v1", kind: "List", items: objects });
    const flags = [`--kubeconfig=${dir}/kubeconfig`, `--cache-dir=${dir}/kubectl-cache`];
    return (await execa(program, [...flags, ...words, ...(input ? ["-f", "-"] : [])], { input })).stdout;
  };

  function namespaceCalled(name) {
    const kubeconfig = join(dir, `${name}.kubeconfig`);
    const kubectl = (words, objects) => admin([`--namespace=${name}`, ...words], objects);
    let volume;
    return {
      name,
      /** As the cluster's administrator. */
      kubectl,
      list: async (kind, ...words) => JSON.parse(await kubectl(["get", kind, "-o", "json", ...words])).items,
      /** As `kubectl drain` would. */
      evict(pod) {
        const input = JSON.stringify({ apiVersion: "policy/v1", kind: "Eviction", metadata: { name: pod } });
        const path = `/api/v1/namespaces/${name}/pods/${pod}/eviction`;
        return execa(program, [`--kubeconfig=${dir}/kubeconfig`, "create", "--raw", path, "-f", "-"], { input });
      },
      /** Makes a quota called `limits`, and waits until it applies. */
      async limit(hard) {
        const quota = { apiVersion: "v1", kind: "ResourceQuota", metadata: { name: "limits" }, spec: { hard } };
        await kubectl(["create"], [quota]);
        await kubectl(["wait", "quota/limits", "--for=jsonpath={.status.used}", "--timeout=120s"]);
      },
      /** What a command needs in its environment to find kubectl. */
      env: { PATH: `${dir}/client:${process.env.PATH}`, KUBECACHEDIR: `${dir}/kubectl-cache` },
      /** An entry for `clusters` in recipe.yaml, for a user who is no administrator and pods that are not root. */
      settings: (more = {}) => ({
        ...{ kind: "kubernetes", kubeconfig, image: "localhost/base:1", claim: "runs", python: devPython },
        node: process.execPath,
        ...more,
        pod: { securityContext: { runAsNonRoot: true, runAsUser: 4321, runAsGroup: 4321 }, ...more.pod },
      }),
      /** Where a path of the claim is on this machine. */
      outside: (path) => path.replace(/^\/recipe/, volume),
      async make({ accessModes = ["ReadWriteMany"], userRules = [...RULES.user, WEB_SOCKETS] } = {}) {
        await admin(["create", "namespace", name]);
        const claim = { accessModes, resources: { requests: { storage: "1Gi" } } };
        await kubectl(
          ["create"],
          [
            { apiVersion: "v1", kind: "PersistentVolumeClaim", metadata: { name: "runs" }, spec: claim },
            ...account("user", name, userRules),
            ...account("driver", name, RULES.driver),
          ],
        );
        await kubectl(["wait", "pvc/runs", "--for=jsonpath={.status.phase}=Bound", "--timeout=120s"]);
        volume = join(dir, "volumes", await kubectl(["get", "pvc/runs", "-o", "jsonpath={.spec.volumeName}"]));
        const token = await kubectl(["create", "token", "user", "--duration=24h"]);
        const config = readFileSync(join(dir, "kubeconfig"), "utf8")
          .replace("user: admin}", `user: user, namespace: ${name}}`)
          .replace(/^users: .*/m, `users: [{name: user, user: {token: ${token}}}]`);
        writeFileSync(kubeconfig, config);
        return this;
      },
    };
  }

  const lab = namespaceCalled("lab");
  return {
    ...lab,
    dir,
    namespace: (name, options) => namespaceCalled(name).make(options),
    /** Runs a line of bash as root on the node, where the pods' processes can be seen. */
    onNode: async (line) => (await execa(script, ["exec", dir, "bash", "-c", line], { cwd: "/" })).stdout,
    async up() {
      const programs = [devPython, process.execPath].map((path) => dirname(dirname(realpathSync(path))));
      const folders = [devEnvironment, ...programs].filter((path) => !/^\/(usr(\/|$)|$)/.test(path));
      await execa(script, ["up", dir, ...new Set(folders)], { env: { OWNER_PID: String(process.pid) } });
      await lab.make();
    },
    down: () => execa(script, ["down", dir]),
  };
}

function account(name, namespace, rules) {
  const [metadata, apiVersion] = [{ name }, `${RBAC}/v1`];
  const subjects = [{ kind: "ServiceAccount", name, namespace }];
  return [
    { apiVersion: "v1", kind: "ServiceAccount", metadata },
    { apiVersion, kind: "Role", metadata, rules },
    { apiVersion, kind: "RoleBinding", metadata, subjects, roleRef: { apiGroup: RBAC, kind: "Role", name } },
  ];
}

export function findKubernetesObstacle() {
  const because = (reason) => `the test Kubernetes cannot start, because ${reason}`;
  if (process.platform !== "linux") return because("it needs Linux");
  if (process.getuid() !== 0) return because("it needs root");
  const fails = (program, args) => execaSync(program, args, { reject: false }).failed;
  if (fails("apt-get", ["--version"])) return because("it needs Debian's packages");
  if (fails("micromamba", ["--version"])) return because("it needs micromamba, to install Kubernetes from conda-forge");
  if (fails("findmnt", ["-t", "cgroup", "-O", "memory"])) return because("it needs cgroup v1");
  if (fails("unshare", ["--mount", "--net", "--pid", "--cgroup", "--fork", "true"])) {
    return because("it may not create namespaces");
  }
  return undefined;
}
