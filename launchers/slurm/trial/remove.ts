import { shellQuote } from "../../../src/base/shell.ts";
import type { RunFolder } from "../../../src/runs/store/folder.ts";
import { runPath } from "../../remote/paths.ts";
import { jobOf } from "../handle.ts";
import type { SlurmLogin } from "../login.ts";
import { loginNodeFunctions } from "../login.ts";

const PATIENCE_SECONDS = 90;

/** Ends the trial's job and removes its folders. It goes by the job's name, since sbatch's answer may have been lost. */
export async function removeTrial(login: SlurmLogin, run: RunFolder): Promise<void> {
  const job = jobOf(run);
  if (!job) return;
  const path = runPath(run.record);
  const which = `--user="$(id -un)" --name=${shellQuote(job.name)}${job.federated ? ` --clusters=${shellQuote(job.federated)}` : ""}`;
  await login.ask("remove the trial", [
    loginNodeFunctions(),
    `trap '' HUP PIPE; unset "\${!SQUEUE_@}" "\${!SCANCEL_@}"`,
    `request_stop ${path} '{"reason":"cancelled","force":true}'`,
    // A job that is still ending would write into its folder again.
    `until scancel --quiet ${which} && left=$(squeue --noheader ${which} --format=%i) && ! grep -q '^[0-9]' <<<"$left"; do`,
    `  ((SECONDS < ${PATIENCE_SECONDS})) || { echo "Slurm has not ended the job" >&2; exit 1; }`,
    "  sleep $((1 + SECONDS / 5))",
    "done",
    `rm -rf "$recipe_dir"/${path} "$recipe_dir"/jobs/${job.submission} || exit`,
    `rmdir "$recipe_dir"/${path.replace(/\/[^/]+$/, "")} 2>/dev/null; true`,
  ]);
}
