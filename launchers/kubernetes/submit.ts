import { EnvironmentError, isRecipeError } from "../../src/base/errors.ts";
import { noteSubmitted, recordLoss } from "../remote/handle.ts";
import { runFolderFunctions } from "../remote/shell-source.ts";
import { deliver, secretValues } from "../remote/submit.ts";
import type { Kubectl } from "./kubectl.ts";
import { driverName, secret, service } from "./manifests.ts";
import { releasePatch } from "./objects.ts";
import type { KubernetesLogin, Submission } from "./submission.ts";

/** Sends the code and the run folders to the claim, and makes the objects: all of them, or none. */
export async function submit(login: KubernetesLogin, kubectl: Kubectl, submission: Submission): Promise<void> {
  const { name, entries, files } = submission;
  const { errors, parts } = await deliver(login, {
    ...{ name, entries, files },
    definitions: [runFolderFunctions(), 'submit_all() { : >"$job/unpacked"; }'],
    afterwards: [`[[ ! -e $recipe_dir/jobs/${name}/unpacked ]] || send_text unpacked ''`],
  });
  const refuse = (refusal: string): never => {
    for (const { launch } of entries) recordLoss(launch.run, launch.attempt, refusal);
    throw new EnvironmentError(refusal);
  };
  if (!parts.some(({ label }) => label[0] === "unpacked")) refuse(`${login.name} refused the run: ${errors}`);
  try {
    await makeObjects(login, kubectl, submission);
  } catch (error) {
    if (!isRecipeError(error)) throw error;
    await kubectl.deleteJobs([...entries.map(({ job }) => job.name), driverName(name)]).catch(() => {
      const { record } = entries[0]?.launch.run ?? {};
      const id = record?.sweep?.id ?? record?.id;
      throw new EnvironmentError(`${error.message}\nThe job may have been submitted. To find out: recipe status ${id}`);
    });
    refuse(error.message);
  }
  for (const { launch, job } of entries) noteSubmitted(launch.run, { ...job, submitted: true });
}

async function makeObjects({ cluster }: KubernetesLogin, kubectl: Kubectl, submission: Submission): Promise<void> {
  const { name, entries, secrets, driver, waits } = submission;
  // The server has checked these in the pre-flight, and kubectl's own check would fetch the whole schema.
  const create = ["create", "--validate=false"];
  const jobs = entries.map(({ manifest }) => manifest);
  const made = await kubectl.run("make the Job", [...create, '--output=jsonpath={.metadata.uid}{"\\n"}'], jobs);
  const owners = made.split("\n").map((uid, index) => ({ name: jobs[index]?.metadata.name as string, uid }));
  const values = secretValues(entries.map(({ launch }) => launch));
  const others = [service(name, owners), secrets.length > 0 && secret(name, values, owners), driver];
  await kubectl.run(
    "make what the Job needs",
    create,
    others.filter((object) => object !== false && object !== undefined),
  );
  if (waits || secrets.length === 0) return;
  const patch = ["--type=merge", `--patch=${JSON.stringify(releasePatch(cluster.queue))}`];
  await kubectl.run("start the Job", ["patch", "jobs.batch", ...owners.map((owner) => owner.name), ...patch]);
}
