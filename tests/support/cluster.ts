import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { execa, execaSync } from "execa";
import { afterAll, beforeAll, beforeEach } from "vitest";
import { devEnvironment } from "../../scripts/dev-python.mjs";
import { root } from "../../scripts/shell.mjs";

const script = join(root, "tests/support/test-cluster");

/** The cluster user's home, the tests' Python and this package, as the cluster sees them. */
export const clusterHome = "/run/cluster/home";
export const clusterPython = "/run/opt/python/bin/python";
export const clusterPackage = "/run/opt/recipe";
/** A `setup` line that gives the cluster a Node. It has none otherwise. */
export const withNode = "export PATH=/run/opt/node:$PATH";

/**
 * A real two-node Slurm behind a real sshd, for the tests of the calling file or `describe`.
 * Where it cannot start they are skipped with the reason, or fail if `CI` is set.
 */
export function useCluster({ accounting = false, slurmConf = [] } = {}) {
  const obstacle = findObstacle();
  const dir = obstacle ? "" : mkdtempSync(join(tmpdir(), "recipe-cluster-"));
  beforeAll(async () => {
    if (obstacle && process.env.CI) throw new Error(obstacle);
    if (obstacle) return console.warn(`Skipped: ${obstacle}`);
    const env = {
      SHARE: [`python=${devEnvironment}`, `node/node=${process.execPath}`, `recipe=${root}`].join("\n"),
      EXTRA_SLURM_CONF: slurmConf.join("\n"),
      OWNER_PID: String(process.pid),
    };
    await execa(script, ["up", dir, ...(accounting ? ["--accounting"] : [])], { env });
  });
  beforeEach(({ skip }) => skip(obstacle !== undefined, obstacle));
  afterAll(async () => {
    if (obstacle) return;
    await execa(script, ["down", dir]);
    rmSync(dir, { recursive: true, force: true });
  });

  const sshConfig = join(dir, "ssh_config");
  const asTester = ["setpriv", "--reuid=tester", "--regid=tester", "--clear-groups", "env", `HOME=${clusterHome}`];
  const bash = async (prefix, line) => (await execa(script, ["exec", dir, ...prefix, "bash", "-c", line])).stdout;
  return {
    dir,
    sshConfig,
    port: () => Number(/Port (\d+)/.exec(readFileSync(sshConfig, "utf8"))[1]),
    /** Writes an SSH config whose host `cluster` is this one, with `options` (such as `Port`) changed. */
    configWith(options = {}) {
      const settings = {
        HostName: "127.0.0.1",
        Port: this.port(),
        HostKeyAlias: "login",
        User: "tester",
        IdentityFile: join(dir, "id_ed25519"),
        IdentitiesOnly: "yes",
        IdentityAgent: "none",
        UserKnownHostsFile: join(dir, "known_hosts"),
        GlobalKnownHostsFile: "/dev/null",
        ...options,
      };
      const lines = Object.entries(settings).flatMap(([name, value]) => (value ? [`  ${name} "${value}"`] : []));
      const file = join(mkdtempSync(join(dir, "client-")), "config");
      writeFileSync(file, ["Host cluster", ...lines, ""].join("\n"));
      return file;
    },
    /** An entry for `clusters` in recipe.yaml. */
    settings: (more = {}) => ({
      ssh: { host: "cluster", config: sshConfig },
      dir: `${clusterHome}/recipe`,
      python: clusterPython,
      // Without this, each new `dir` would first be sent this machine's Node.
      node: "/run/opt/node/node",
      ...more,
    }),
    /** Where a path of the cluster is on this machine. */
    outside: (path) => path.replace("/run/cluster", dir),
    /** Runs a line of bash on the login node, and returns its output. A failure throws. */
    asUser: (line) => bash(asTester, `cd; ${line}`),
    asRoot: (line) => bash([], line),
  };
}

function findObstacle() {
  const because = (reason) => `the test cluster cannot start, because ${reason}`;
  if (process.platform !== "linux") return because("it needs Linux");
  if (process.getuid() !== 0) return because("it needs root");
  const fails = (program, args) => execaSync(program, args, { reject: false }).failed;
  if (fails("apt-get", ["--version"])) return because("it needs Debian's packages");
  if (fails("unshare", ["--mount", "--net", "--pid", "--fork", "true"])) return because("it may not create namespaces");
  return undefined;
}
