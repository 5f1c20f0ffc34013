// The tests' Slurm cluster, for the benchmarks that need it.
import { join } from "node:path";
import { root } from "../scripts/shell.mjs";
import { execute, scratch } from "./measure.mjs";

const script = join(root, "tests/support/test-cluster");

/** Starts it until the benchmark ends, or ends the benchmark if it cannot run here. Each of `shared` is at /run/opt/NAME inside. */
export function startSlurm(shared = {}, flags = []) {
  if (process.platform !== "linux" || process.getuid() !== 0) {
    console.log("Skipped: the test cluster needs root on Linux.");
    process.exit(0);
  }
  let dir;
  // Registered first, so that the cluster stops before its folder is removed.
  process.on("exit", () => execute(script, ["down", dir]));
  dir = scratch();
  const lines = Object.entries(shared).map(([name, path]) => `${name}=${path}`);
  execute(script, ["up", dir, ...flags], { env: { SHARE: lines.join("\n") } });
  return {
    dir,
    ssh: { host: "cluster", config: join(dir, "ssh_config") },
    /** Runs a command as the cluster's root. */
    exec: (...words) => execute(script, ["exec", dir, ...words]),
  };
}
