import type { SlurmCluster } from "../../schemas/cluster.ts";
import type { LoginNode } from "../remote/login-node.ts";
import { runFolderFunctions, shellSource } from "../remote/shell-source.ts";

export type SlurmLogin = LoginNode<SlurmCluster>;

/** Relative to the package, here and on a cluster. */
export const SHELL_DIR = "launchers/slurm/shell";

/** The bash functions that remote commands call on the login node. */
export function loginNodeFunctions(): string {
  return `${runFolderFunctions()}\n${shellSource(`${SHELL_DIR}/login-node.sh`)}`;
}
