// The scripts that pods run from the claim. In a manifest, Kubernetes would expand the user's $(...) itself.
import type { KubernetesCluster } from "../../schemas/cluster.ts";
import { dirAssignment, exportedEnv, setupLines } from "../remote/login-node.ts";
import { jobProgram } from "../remote/node.ts";
import { plainName } from "../remote/paths.ts";
import { setupIfNodeNeedsIt } from "../remote/setup-lines.ts";
import { packagePath } from "../remote/stored.ts";
import { REPLACE } from "./pod/settings.ts";

function beginning(cluster: KubernetesCluster, log: string): string[] {
  return [
    dirAssignment(cluster),
    `export RECIPE_PACKAGE_DIR=$recipe_dir/${packagePath()} RECIPE_CACHE=\${RECIPE_CACHE:-$recipe_dir/cache}`,
    "# A user whom the image does not know has neither a home nor a name, and PyTorch asks for both.",
    "[[ -w $HOME ]] || export HOME=/tmp",
    "export USER=${USER:-$(id -un 2>/dev/null || true)}",
    `echo "This pod's log is ${log}, on the claim."`,
    `exec >>"${log}" 2>&1`,
  ];
}

/** Its arguments are the run's folder on the claim and the Job's name. It stays process 1, which collects orphans. */
export function podScript(
  cluster: KubernetesCluster,
  { node, codeHash, settingsFile }: { node: string; codeHash: string; settingsFile: string },
): string {
  const lines = [
    `recipe_pid='' recipe_job=$2; trap 'recipe_pid=none; exit ${REPLACE}' TERM`,
    ...beginning(cluster, "$recipe_dir/$1/pod-$JOB_COMPLETION_INDEX.log"),
    `export RECIPE_RUN_DIR=$recipe_dir/$1 RECIPE_PROJECT_DIR=$recipe_dir/$1/work/${plainName(codeHash.slice(0, 12))}`,
    "set --",
    "supervise() {",
    "  set +eu; trap - ERR",
    ...exportedEnv(cluster).map((line) => `  ${line}`),
    `  ${jobProgram(node)} pod ${settingsFile} "$recipe_job" "$1" &`,
    "  recipe_pid=$!",
    `  trap 'kill -TERM "$recipe_pid"' TERM`,
    '  while kill -0 "$recipe_pid" 2>/dev/null; do wait "$recipe_pid"; done',
    '  wait "$recipe_pid"; exit',
    "}",
    `trap '[[ $recipe_pid ]] || supervise "the script of the pod ended early"' EXIT`,
    ...setupLines(cluster, 'supervise "a setup line failed"'),
    "supervise ''",
  ];
  return `${lines.join("\n")}\n`;
}

/** `stem` is the path of its settings and of its log, without their endings. */
export function driverScript(cluster: KubernetesCluster, node: string, stem: string): string {
  const lines = [
    "trap 'exit 1' TERM",
    ...beginning(cluster, `${stem}.log`),
    setupIfNodeNeedsIt(cluster, node),
    `${jobProgram(node)} driver ${stem}.json &`,
    "wait $!",
  ];
  return `${lines.join("\n")}\n`;
}
