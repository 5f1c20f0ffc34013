import * as z from "zod";
import type { Box } from "../../schemas/cluster.ts";
import { exitRecordSchema, type StopRequest } from "../../schemas/run.ts";
import type { Dialog } from "../../src/base/dialog.ts";
import { EnvironmentError } from "../../src/base/errors.ts";
import { shellQuote } from "../../src/base/shell.ts";
import { counted } from "../../src/base/wording.ts";
import type { Finding, JobState, Launch, Launcher, LaunchOptions } from "../../src/runs/launcher.ts";
import type { RunFolder } from "../../src/runs/store/folder.ts";
import { checkGpuMemory, checkPinnedGpus, statedNeed } from "../process/machine/gpu-needs.ts";
import { driverCaller } from "../remote/driver-calls.ts";
import { baseJobSchema, jobReader, noteSubmitted, recordLoss, submissionName } from "../remote/handle.ts";
import { RemoteLauncher } from "../remote/launcher.ts";
import { LoginNode } from "../remote/login-node.ts";
import { requireNode } from "../remote/node.ts";
import { runPath } from "../remote/paths.ts";
import { lookLocally, type Polled, readMirrors, submissionQuestions, unsubmitted } from "../remote/polling.ts";
import { checkCluster, checkLaunches, finding } from "../remote/preflight.ts";
import { RemoteProgram } from "../remote/program.ts";
import { noteUnusedKeys } from "../remote/settings.ts";
import { runFolderFunctions } from "../remote/shell-source.ts";
import { deliver, exportedSecrets, noteStop } from "../remote/submit.ts";
import { boxChecks } from "./preflight.ts";
import { checkSettings, type Facts, planSubmission } from "./submission.ts";

const jobSchema = baseJobSchema.extend({
  node: z.string().optional().describe("The Node that supervises it. Absent until the box has said that it started."),
});
type BoxJob = z.infer<typeof jobSchema>;
const jobOf = jobReader(jobSchema);

const statesSchema = z.array(
  z
    .object({
      phase: z.enum(["pending", "running", "ended", "unknown"]),
      detail: z.string().optional(),
      exit: exitRecordSchema.optional(),
    })
    .nullable(),
);

/** Runs plans on one machine over SSH, as the local launcher would run them there. */
export class BoxLauncher extends RemoteLauncher<Box, BoxJob> implements Launcher {
  readonly ordersLaunches = true;
  readonly #program = new RemoteProgram(this.login, ["job.mjs", "box"]);
  readonly callDriver = driverCaller(this.login);
  #facts: Facts | undefined;

  constructor(
    name: string,
    cluster: Box,
    dialog: Dialog,
    private readonly respectsOthers: boolean,
  ) {
    super(new LoginNode(name, cluster, dialog), jobOf);
  }

  async describe(launches: readonly Launch[], options: LaunchOptions): Promise<string> {
    this.#checkSettings(launches, options);
    const facts = { node: this.login.cluster.node ?? "node", gpus: { present: [], visible: [] } };
    const { script, request } = planSubmission(this.login, launches, { ...options, respectsOthers: false }, facts);
    const turn = ({ plan }: Launch): string => {
      const need = options.queue === false ? undefined : statedNeed(plan);
      return need ? `, once it has ${need}` : "";
    };
    return [
      `# This runs on ${this.login.cluster.ssh.host}, once the code and the run folders are there.`,
      ...script,
      "# That starts one supervisor, which outlives the login, for:",
      ...request.launches.map(
        ({ dir, python }, index) => `#   ${dir}, with ${JSON.stringify(python)}${turn(launches[index] as Launch)}`,
      ),
    ].join("\n");
  }

  async preflight(launches: readonly Launch[], options: LaunchOptions): Promise<void> {
    const { login } = this;
    this.#checkSettings(launches, options);
    const plans = launches.map(({ plan }) => plan);
    const { found, python } = await checkLaunches(login, launches, options, boxChecks(login, plans));
    if (!options.skipPreflight) {
      checkPinnedGpus(plans, found.gpus, login.dialog);
      checkGpuMemory(plans, found.gpus, login.dialog);
    }
    for (const warning of found.warnings) login.dialog.notice(warning);
    this.#facts = { gpus: found.gpus, node: await requireNode(login, found.node) };
    this.planJobs(launches, python, () => jobRecords(launches));
  }

  async start(launches: readonly Launch[], options: LaunchOptions): Promise<void> {
    const { login, respectsOthers } = this;
    if (!this.#facts) await this.preflight(launches, options);
    const facts = this.#facts as Facts;
    const { name, script, request } = planSubmission(login, launches, { ...options, respectsOthers }, facts);
    const entries = jobRecords(launches);
    const started = `"$recipe_dir/jobs/${name}/started"`;
    // The supervisor, and so each attempt, has the secrets in its environment.
    const submitAll = [
      "submit_all() {",
      "(",
      ...exportedSecrets(launches),
      ...script,
      ")",
      `(($?)) || : >${started}`,
      "}",
    ];
    const { parts, errors } = await deliver(login, {
      name,
      entries,
      files: [["request.json", JSON.stringify(request)]],
      definitions: [runFolderFunctions(), ...submitAll],
      afterwards: [`[[ ! -e ${started} ]] || send_text started ''`],
    });
    if (!parts.some(({ label }) => label[0] === "started")) {
      const refusal = `${login.name} could not start the run: ${errors}`;
      for (const { run, attempt } of launches) recordLoss(run, attempt, refusal);
      throw new EnvironmentError(refusal);
    }
    for (const { launch, job } of entries) noteSubmitted(launch.run, { ...job, node: facts.node });
    login.dialog.notice(`Sent ${counted(launches.length, "run")} to ${login.name}.`);
  }

  async stop(runs: readonly RunFolder[], request: StopRequest): Promise<void> {
    this.#recallNode(runs);
    const paths = runs.map(({ record }) => runPath(record));
    await this.#program.call({ task: "stop the run", words: ["stop", shellQuote(JSON.stringify(request)), ...paths] });
    noteStop(runs, request);
  }

  /** The processes are looked at first and the files are read after, so that nothing is missing from a run that has ended. */
  protected async pollCluster(runs: readonly RunFolder[]): Promise<JobState[]> {
    const local = runs.map((run) => lookLocally(run, jobOf, ({ node }) => node !== undefined));
    const polled = local.filter((entry) => "mirror" in entry);
    if (polled.length === 0) return local as JobState[];
    this.#recallNode(runs);
    const attempts = polled.map(({ mirror, job }) => `${runPath(mirror.run.record)}/attempts/${job.attempt}`);
    const before = [runFolderFunctions(), ...submissionQuestions(polled.filter(({ job }) => !job.node))];
    let states: z.infer<typeof statesSchema> = [];
    const answers = await readMirrors(polled, async (after, isFirst) => {
      const task = "ask about the runs";
      if (!isFirst) return this.login.askQuickly(task, [runFolderFunctions(), ...after]);
      const { printed, parts } = await this.#program.call({ task, words: ["states", ...attempts], before, after });
      states = statesSchema.parse(JSON.parse(printed));
      return parts;
    });
    const submissions = new Map(
      answers.filter(({ label }) => label[0] === "submission").map(({ label, data }) => [label[1], `${data}`]),
    );
    const inOrder = states.values();
    return local.map((entry) =>
      "mirror" in entry ? this.#settle(entry, inOrder.next().value, submissions.get(entry.job.submission)) : entry,
    );
  }

  protected async examineCluster(): Promise<Finding[]> {
    const { login } = this;
    const { found, findings } = await checkCluster(login, boxChecks(login, []));
    const warnings = found.warnings.map((warning) => finding("logout", false, warning));
    return [finding("login", false, login.cluster.ssh.host), ...findings, ...warnings];
  }

  #settle(
    { mirror, job }: Polled<BoxJob>,
    seen: JobState | null | undefined,
    submission: string | undefined,
  ): JobState {
    const { run, attempt, exit: recorded } = mirror;
    if (!job.node && (submission !== "done" || !seen)) return unsubmitted(mirror, submission);
    if (!seen) return { phase: "unknown", detail: `${run.record.launcher.dir} is gone from ${this.login.name}` };
    const exit = recorded && !recorded.next ? recorded : seen.exit;
    // If the box says that it has ended and the record has not come, some events are still held up.
    if (!exit) return seen.phase === "ended" ? { phase: "running" } : seen;
    run.setExit(attempt, exit);
    return { phase: "ended", exit };
  }

  /** Takes the Node path from a run's record, but not from a discovered run's, which someone else may have written. */
  #recallNode(runs: readonly RunFolder[]): void {
    this.#program.node ??= runs.map((run) => !run.record.discovered && jobOf(run)?.node).find(Boolean) || undefined;
  }

  #checkSettings(launches: readonly Launch[], options: LaunchOptions): void {
    checkSettings(this.login, launches, options);
    noteUnusedKeys(this.login, launches, ["cpus_per_task", "mem", "max_requeues"]);
  }
}

function jobRecords(launches: readonly Launch[]): { launch: Launch; job: BoxJob }[] {
  const submission = submissionName(launches);
  return launches.map((launch) => ({ launch, job: { attempt: launch.attempt, submission } }));
}
