// The programs in a Kubernetes pod: node job.mjs pod SETTINGS JOB SCRIPT_FAILURE | driver SETTINGS | driver --rights
import { readFileSync } from "node:fs";
import { resolve } from "node:path";
import { drive, missingDriverRights } from "../../launchers/kubernetes/driver/driver.ts";
import { followLeader } from "../../launchers/kubernetes/pod/follower.ts";
import { lead } from "../../launchers/kubernetes/pod/leader.ts";
import { withLogEnd } from "../../launchers/remote/job/preparation.ts";
import { RunFolder } from "../runs/store/folder.ts";
import { notice, outliveStrayErrors } from "./unattended.ts";

export async function runInPod(
  program: "pod" | "driver",
  [file = "", job = "", scriptFailure]: string[],
): Promise<number> {
  if (file === "--rights") {
    const missing = await missingDriverRights();
    if (missing.length > 0) notice(`it may not ${missing.join(", ")}`);
    return missing.length;
  }
  const [settings, dir] = [JSON.parse(readFileSync(file, "utf8")), resolve(file, "../../..")];
  if (program === "driver") return drive(settings, dir, notice).then(() => 0);

  const eviction = new AbortController();
  process.on("SIGTERM", () => eviction.abort());
  const [run, index] = [new RunFolder(process.env.RECIPE_RUN_DIR ?? ""), Number(process.env.JOB_COMPLETION_INDEX)];
  const failure = scriptFailure ? withLogEnd(scriptFailure, run.path(`pod-${index}.log`)) : undefined;
  const pod = { settings, run, dir, job, index, failure, eviction: eviction.signal, notice };
  if (index > 0) return followLeader(pod);
  outliveStrayErrors();
  return lead(pod, { library: await import("../index.ts"), trust: true });
}
