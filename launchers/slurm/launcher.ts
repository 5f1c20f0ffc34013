import type { Cluster } from "../../schemas/cluster.ts";
import type { Dialog } from "../../src/base/dialog.ts";
import { isRecipeError } from "../../src/base/errors.ts";
import type { Finding, Launcher, LaunchOptions } from "../../src/runs/launcher.ts";
import { LoginNode } from "../remote/login-node.ts";
import { inCluster, runPath } from "../remote/paths.ts";
import { remoteHost } from "../remote/ssh/host.ts";
import { unusedSnapshots } from "../remote/upload.ts";
import { type JobRecord, jobOf, makeHandle } from "./handle.ts";
import { jobScript } from "./job-script.ts";
import { Poller } from "./poll.ts";
import { examine, type Facts, preflight } from "./preflight.ts";
import { giveEnvironment } from "./python/environments.ts";
import { installedFor } from "./python/uses.ts";
import { stop } from "./stop.ts";
import type { Submission } from "./submission.ts";
import { DEFAULT_ARRAY_SIZE, jobRecords, planSubmission } from "./submission.ts";
import { submit } from "./submit.ts";

/** Someone who follows a job would rather wait for the link than start again. */
const FOLLOWING_PATIENCE_SECONDS = 24 * 3600;

const POLL_MILLISECONDS = 1000;
const LONGEST_POLL_MILLISECONDS = 5000;

export function slurmLauncher(name: string, cluster: Cluster, dialog: Dialog): Launcher {
  const login = new LoginNode(name, cluster, dialog);
  const host = remoteHost(login.connection);
  const poller = new Poller(login);
  let facts: Facts | undefined;
  let inEnvironment = new Set<string>();
  let planned = new Map<string, JobRecord>();
  let lastPollMilliseconds: number | undefined;

  return {
    /** A large sweep's files take a while to read, and the login node should be left alone for longer than that. */
    get pollMilliseconds() {
      return Math.min(LONGEST_POLL_MILLISECONDS, Math.max(POLL_MILLISECONDS, 2 * (lastPollMilliseconds ?? 0)));
    },

    canRunInPlace: false,
    needsConnection: true,
    examine: () => doctorCluster(login),
    async pull(run, request) {
      const { pull } = await import("../remote/pull.ts");
      return pull({ host, dir: inCluster(cluster, runPath(run.record)) }, run, request, dialog);
    },
    discover: async (workspace) => (await import("./discover.ts")).discoverRuns(login, workspace),
    fetchCode: async (archives) => (await import("./discover.ts")).fetchCode(login, archives),
    setUpPython: async (request) => (await import("./python/set-up.ts")).setUpCluster(login, request),
    async tryJob(request) {
      return (await import("./trial/trial.ts")).runTrial(login, this, request);
    },

    handle: (recipe, id) => ({
      ...makeHandle(name, cluster, { recipe, id }, planned.get(id)),
      ...(inEnvironment.has(id) && { python: facts?.python }),
    }),

    async describe(launches, options) {
      const submission = planSubmission(launches, options, login, DEFAULT_ARRAY_SIZE);
      warnAbout(submission, dialog);
      if (submission.inTurn) dialog.notice("Each of these scripts is submitted to start after the one before it.");
      return submission.jobs
        .map((job) => jobScript(job, submission, cluster, cluster.node !== false).trimEnd())
        .join("\n\n");
    },

    async preflight(launches, options) {
      facts = await preflight(login, launches, options);
      inEnvironment = giveEnvironment(launches, cluster, facts.python);
      // New runs are made with their jobs in them, which spares a sweep from writing every run.json twice.
      const submission = planSubmission(launches, options, login, facts.arraySize);
      warnAbout(submission, dialog);
      const records = jobRecords(submission, facts.node.path !== undefined);
      planned = new Map(records.map(({ launch, job }) => [launch.run.id, job]));
    },

    async start(launches, options) {
      facts ??= await preflight(login, launches, options);
      const ids = await submit(login, planSubmission(launches, options, login, facts.arraySize), facts.node.path);
      const what = launches.length > 1 ? `${launches.length} runs as job${ids.length > 1 ? "s" : ""}` : "job";
      dialog.notice(`Submitted ${what} ${ids.join(", ")} to ${name}.`);
      for (const caveat of caveats(name, facts, options)) dialog.notice(caveat);
    },

    async poll(runs) {
      const isFollowing = lastPollMilliseconds !== undefined;
      if (isFollowing) login.connection.patienceSeconds = FOLLOWING_PATIENCE_SECONDS;
      const began = performance.now();
      const states = await poller.poll(runs);
      // The first poll includes the login.
      lastPollMilliseconds = isFollowing ? performance.now() - began : 0;
      return states;
    },

    stop: (runs, request) => stop(login, runs, request),
    home: async (run) => ({ host, dir: inCluster(cluster, runPath(run.record)) }),
    unusedSnapshots: async () => ({ host, snapshots: await unusedSnapshots(login) }),

    installed: (plan) => installedFor(login, plan),

    close: () => login.connection.close(),
  };
}

/** The pre-flight alone. */
async function doctorCluster(login: LoginNode): Promise<Finding[]> {
  try {
    const findings = await examine(login);
    return [{ name: "login", ok: true, message: login.cluster.ssh?.host ?? "this machine" }, ...findings];
  } catch (error) {
    if (!isRecipeError(error)) throw error;
    return [{ name: error.exitCode === 2 ? "settings" : "login", ok: false, message: error.message }];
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
          `warning: no Node can be had on ${name}, because ${node.obstacle}. The job runs unguarded: callbacks and time-outs stop it only while \`recipe run\` or \`recipe status --follow\` follows it, and launcher.max_retries has no effect. To mend that, set \`node\` for ${name} in recipe.yaml.`,
        ]
      : []),
    ...(unjudged.length > 0
      ? [`The callbacks of ${parents} cannot run in its job, so only its exit code will count.`]
      : []),
  ];
}
