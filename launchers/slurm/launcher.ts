import type { SlurmCluster } from "../../schemas/cluster.ts";
import type { StopRequest } from "../../schemas/run.ts";
import type { Dialog } from "../../src/base/dialog.ts";
import type { Finding, JobState, Launch, Launcher, LaunchOptions, TrialRequest } from "../../src/runs/launcher.ts";
import type { RunFolder } from "../../src/runs/store/folder.ts";
import { driverCaller } from "../remote/driver-calls.ts";
import { RemoteLauncher } from "../remote/launcher.ts";
import { LoginNode } from "../remote/login-node.ts";
import { type JobRecord, jobOf } from "./handle.ts";
import { jobScript } from "./job-script.ts";
import { Poller } from "./poll.ts";
import { examine, type Facts, preflight } from "./preflight.ts";
import { stop } from "./stop.ts";
import { DEFAULT_ARRAY_SIZE, jobRecords, planSubmission, type Submission } from "./submission.ts";
import { submit } from "./submit.ts";

export class SlurmLauncher extends RemoteLauncher<SlurmCluster, JobRecord> implements Launcher {
  readonly #poller = new Poller(this.login);
  readonly callDriver = driverCaller(this.login);
  #facts: Facts | undefined;

  constructor(name: string, cluster: SlurmCluster, dialog: Dialog) {
    super(new LoginNode(name, cluster, dialog), jobOf);
  }

  async describe(launches: readonly Launch[], options: LaunchOptions): Promise<string> {
    const { cluster, dialog } = this.login;
    const submission = planSubmission(launches, options, this.login, DEFAULT_ARRAY_SIZE);
    warnAbout(submission, dialog);
    if (submission.inTurn) dialog.notice("Each of these scripts is submitted to start after the one before it.");
    return submission.jobs
      .map((job) => jobScript(job, submission, cluster, cluster.node !== false).trimEnd())
      .join("\n\n");
  }

  async preflight(launches: readonly Launch[], options: LaunchOptions): Promise<void> {
    const facts = await preflight(this.login, launches, options);
    this.#facts = facts;
    this.planJobs(launches, facts.python, () => {
      const submission = planSubmission(launches, options, this.login, facts.arraySize);
      warnAbout(submission, this.login.dialog);
      return jobRecords(submission, facts.node.path !== undefined);
    });
  }

  async start(launches: readonly Launch[], options: LaunchOptions): Promise<void> {
    const { login } = this;
    const facts = this.#facts ?? (await preflight(login, launches, options));
    const ids = await submit(login, planSubmission(launches, options, login, facts.arraySize), facts.node.path);
    const what = launches.length > 1 ? `${launches.length} runs as job${ids.length > 1 ? "s" : ""}` : "job";
    login.dialog.notice(`Submitted ${what} ${ids.join(", ")} to ${login.name}.`);
    for (const caveat of caveats(login.name, facts, options)) login.dialog.notice(caveat);
  }

  stop(runs: readonly RunFolder[], request: StopRequest): Promise<void> {
    return stop(this.login, runs, request);
  }

  async tryJob(request: TrialRequest): Promise<Finding[]> {
    return (await import("./trial/trial.ts")).runTrial(this.login, this, request);
  }

  protected pollCluster(runs: readonly RunFolder[]): Promise<JobState[]> {
    return this.#poller.poll(runs);
  }

  protected examineCluster(): Promise<Finding[]> {
    return examine(this.login);
  }
}

function warnAbout({ jobs }: Submission, dialog: Dialog): void {
  for (const warning of new Set(jobs.flatMap(({ resources }) => resources.warnings))) dialog.notice(warning);
}

function caveats(name: string, { node }: Facts, { after = [] }: LaunchOptions): string[] {
  const unjudged = after.filter((run) => !jobOf(run)?.monitored && run.plan().callbacks.length > 0);
  const parents = `${unjudged[0]?.id}${unjudged.length > 1 ? ` and ${unjudged.length - 1} more` : ""}`;
  return [
    ...(node.path === undefined
      ? [
          `warning: Node is not available on ${name}, because ${node.obstacle}. The job runs unguarded: callbacks and time-outs stop it only while \`recipe run\` or \`recipe status --follow\` follows it, launcher.max_retries has no effect, and it sends nothing to notify or trackers. To fix that, set \`node\` for ${name} in recipe.yaml.`,
        ]
      : []),
    ...(unjudged.length > 0
      ? [`The callbacks of ${parents} cannot run in its job, so only its exit code will count.`]
      : []),
  ];
}
