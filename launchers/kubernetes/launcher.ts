import type { KubernetesCluster } from "../../schemas/cluster.ts";
import type { RunRecord, StopRequest } from "../../schemas/run.ts";
import type { Dialog } from "../../src/base/dialog.ts";
import { EnvironmentError } from "../../src/base/errors.ts";
import type { Finding, JobState, Launch, Launcher, LaunchOptions } from "../../src/runs/launcher.ts";
import type { RunFolder } from "../../src/runs/store/folder.ts";
import { RemoteLauncher } from "../remote/launcher.ts";
import { LoginNode } from "../remote/login-node.ts";
import { noteUnusedKeys } from "../remote/settings.ts";
import { runFolderFunctions } from "../remote/shell-source.ts";
import { noteStop, stopRequests } from "../remote/submit.ts";
import { accessRoute, NoRoomError } from "./access.ts";
import { Kubectl } from "./kubectl.ts";
import { manifestsText, service, sharedName } from "./manifests.ts";
import { LABELS } from "./objects.ts";
import { Poller } from "./poll.ts";
import { examine, type Facts, preflight } from "./preflight.ts";
import { type JobRecord, jobOf, planSubmission } from "./submission.ts";
import { submit } from "./submit.ts";

/** Runs plans as Indexed Jobs. Their folders lie on a claim, which this machine reaches through a pod of its own. */
export class KubernetesLauncher extends RemoteLauncher<KubernetesCluster, JobRecord> implements Launcher {
  readonly #kubectl: Kubectl;
  readonly #poller: Poller;
  #facts: Facts | undefined;

  constructor(name: string, cluster: KubernetesCluster, dialog: Dialog) {
    const kubectl = new Kubectl(name, cluster, dialog);
    super(new LoginNode(name, cluster, dialog, accessRoute(kubectl, cluster, dialog)), jobOf);
    this.#kubectl = kubectl;
    this.#poller = new Poller(this.login, kubectl);
  }

  /** The run must still be found when the user has made another context the current one. */
  override handle(recipe: string, id: string): RunRecord["launcher"] {
    const { cluster } = this.login;
    const { context, namespace } = this.#facts ?? cluster;
    return {
      ...super.handle(recipe, id),
      cluster: { ...cluster, ...(context && { context }), ...(namespace && { namespace }) },
    };
  }

  async describe(launches: readonly Launch[], options: LaunchOptions): Promise<string> {
    const { cluster } = this.login;
    noteUnusedKeys(this.login, launches);
    const { name, entries, secrets, driver, files } = planSubmission(
      this.login,
      launches,
      options,
      cluster.node ?? "node",
    );
    const notes = [
      `The Job${entries.length > 1 ? "s" : ""} will own the Service.`,
      secrets.length > 0 &&
        `The Secret ${sharedName(name)}, which holds ${secrets.join(", ")}, is made with it and is not shown.`,
      ...files.flatMap(([file, text]) =>
        file.endsWith(".sh") ? `\njobs/${name}/${file}, on the claim:\n${text.trimEnd()}` : [],
      ),
    ];
    const objects = [...entries.map(({ manifest }) => manifest), service(name), ...(driver ? [driver] : [])];
    const placed = objects.map((object) => ({
      ...object,
      metadata: { ...(object.metadata as object), ...(cluster.namespace && { namespace: cluster.namespace }) },
    }));
    return `${manifestsText(placed)}\n${notes.filter(Boolean).join("\n").replace(/^/gm, "# ")}`;
  }

  async preflight(launches: readonly Launch[], options: LaunchOptions): Promise<void> {
    noteUnusedKeys(this.login, launches);
    const facts = await preflight(this.login, this.#kubectl, launches, options);
    this.#facts = facts;
    this.planJobs(launches, facts.python, () => planSubmission(this.login, launches, options, facts.node).entries);
  }

  async start(launches: readonly Launch[], options: LaunchOptions): Promise<void> {
    const { login } = this;
    const { node } = this.#facts ?? (await preflight(login, this.#kubectl, launches, options));
    const submission = planSubmission(login, launches, options, node);
    await submit(login, this.#kubectl, submission);
    const what = launches.length > 1 ? `${launches.length} Jobs` : `the Job ${submission.entries[0]?.job.name}`;
    login.dialog.notice(`Submitted ${what} to ${login.name}.`);
  }

  /** The stop request is written first. Otherwise the pods would mistake the deletion for an eviction. */
  async stop(runs: readonly RunFolder[], request: StopRequest): Promise<void> {
    const names = runs.map((run) => {
      const job = jobOf(run);
      if (job?.submitted) return job.name;
      throw new EnvironmentError(`${run.id} is still being submitted. Try again in a moment.`);
    });
    if (names.length === 0) return;
    let wait = false;
    try {
      await this.login.askQuickly("stop the run", [runFolderFunctions(), ...stopRequests(runs, request)]);
    } catch (error) {
      if (!(request.force && error instanceof NoRoomError)) throw error;
      // These runs may be what fills the quota. If so, the access pod can start as soon as they have ended.
      wait = true;
    }
    noteStop(runs, request);
    await this.#kubectl.deleteJobs(names);
    if (!request.force) return;
    const pods = `--selector=${LABELS.job} in (${names})`;
    await this.#kubectl.run("kill the pods", ["delete", "pods", pods, "--grace-period=1", `--wait=${wait}`]);
  }

  protected pollCluster(runs: readonly RunFolder[]): Promise<JobState[]> {
    return this.#poller.poll(runs).catch((error) => {
      if (!(error instanceof NoRoomError)) throw error;
      return runs.map(() => ({ phase: "unknown", detail: error.message }));
    });
  }

  protected examineCluster(): Promise<Finding[]> {
    return examine(this.login, this.#kubectl);
  }
}
