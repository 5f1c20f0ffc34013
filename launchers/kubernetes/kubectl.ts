import { PassThrough } from "node:stream";
import { text } from "node:stream/consumers";
import { execa } from "execa";
import type { KubernetesCluster } from "../../schemas/cluster.ts";
import type { Dialog } from "../../src/base/dialog.ts";
import { EnvironmentError } from "../../src/base/errors.ts";
import { expandHome } from "../../src/base/home.ts";
import { type Channel, LinkError, spawnChannel } from "../remote/ssh/transport.ts";
import { type Job, Listing, MAIN, type Pod, type WarningEvent } from "./objects.ts";

/** This time-out is long enough for a login in a browser, or for a thousand Jobs. */
const COMMAND_MILLISECONDS = 300_000;
/** If kubectl prints something and then waits this long, the text is taken to be a login plugin's prompt. */
const PROMPT_MILLISECONDS = 1500;
const UNREACHABLE =
  /Unable to connect to the server|connection to the server .* was refused|connection re(fused|set)|i\/o timeout|\bEOF\b|ServiceUnavailable|TooManyRequests|etcdserver:/;

export interface Reply {
  ok: boolean;
  stdout: string;
  stderr: string;
}

/** The user's own `kubectl`, so that their login plugins work, pointed at one cluster and namespace. */
export class Kubectl {
  readonly flags: string[];

  constructor(
    readonly name: string,
    { kubeconfig, context, namespace }: KubernetesCluster,
    private readonly dialog: Dialog,
  ) {
    const flags = Object.entries({ kubeconfig: kubeconfig && expandHome(kubeconfig), context, namespace });
    this.flags = flags.flatMap(([flag, value]) => (value === undefined ? [] : `--${flag}=${value}`));
  }

  /** It throws only if kubectl is missing or the cluster cannot be reached. Objects travel on stdin, as they may be secret. */
  async attempt(words: readonly string[], objects?: readonly object[]): Promise<Reply> {
    const input = objects && JSON.stringify({ apiVersion: "v1", kind: "List", items: objects });
    const stdin = input ? { input } : { stdin: process.stdin.isTTY ? ("inherit" as const) : ("ignore" as const) };
    const options = { reject: false, timeout: COMMAND_MILLISECONDS, maxBuffer: 1 << 29, ...stdin };
    const child = execa("kubectl", [...this.flags, ...words, ...(input ? ["--filename=-"] : [])], options);
    const prompts: NodeJS.Timeout[] = [];
    child.stderr?.on("data", (chunk) => {
      if (!input) prompts.push(setTimeout(() => this.dialog.notice(`${chunk}`.trimEnd()), PROMPT_MILLISECONDS));
    });
    const { failed, code, timedOut, stdout = "", stderr = "" } = await child;
    prompts.forEach(clearTimeout);
    if (code === "ENOENT") {
      throw new EnvironmentError(`${this.name} is a Kubernetes cluster, and there is no kubectl on PATH. Install it.`);
    }
    const said = withoutLogLines(stderr);
    if (timedOut || (failed && UNREACHABLE.test(said))) {
      throw new LinkError(`kubectl gets no answer from ${this.name}: ${said || "it timed out"}`);
    }
    return { ok: !failed, stdout, stderr: said };
  }

  /** `task` completes "could not ...". */
  async run(task: string, words: readonly string[], objects?: readonly object[]): Promise<string> {
    const { ok, stdout, stderr } = await this.attempt(words, objects);
    if (!ok) throw new EnvironmentError(`could not ${task} on ${this.name}: ${stderr}`);
    return stdout;
  }

  /** Two calls of the API, however many Jobs there are. */
  async list(selector: string): Promise<Listing> {
    const words = ["get", "jobs.batch,pods", `--selector=${selector}`, "--chunk-size=0", "--output=json"];
    const { items }: { items: (Job | Pod)[] } = JSON.parse(await this.run("list the Jobs", words));
    return new Listing(
      items.filter((item): item is Job => item.kind === "Job"),
      items.filter((item): item is Pod => item.kind === "Pod"),
    );
  }

  /** Events only add detail to a status, so it is not an error if the user may not read them. */
  async warnings(): Promise<WarningEvent[]> {
    const words = ["get", "events", "--field-selector=type=Warning", "--chunk-size=0", "--output=json"];
    const { ok, stdout } = await this.attempt(words);
    return ok ? JSON.parse(stdout).items : [];
  }

  /** Deletes Jobs and the objects that they own. Their pods get SIGTERM and their grace period. */
  async deleteJobs(names: readonly string[]): Promise<void> {
    if (names.length === 0) return;
    await this.run("delete the Job", ["delete", "jobs.batch", ...names, "--ignore-not-found", "--wait=false"]);
  }

  exec(pod: string, command: string): Channel {
    const words = ["exec", "--stdin", `--container=${MAIN}`, pod, "--", "bash", "-c", command];
    const channel = spawnChannel("kubectl", [...this.flags, ...words]);
    const said = text(channel.stderr).catch(() => "");
    const stderr = new PassThrough();
    void said.then((all) => stderr.end(all));
    // kubectl exits 1 both when the pod has gone and when access is denied. Only the first is cured by a new pod.
    const exitCode = channel.exitCode.then(async (code) =>
      code !== 1 || /Forbidden/.test(await said) ? code : undefined,
    );
    return { ...channel, stderr, exitCode };
  }
}

/** Drops the lines in which kubectl logs its retries, such as `E0102 15:04:05.000000`. */
function withoutLogLines(stderr: string): string {
  return stderr.replace(/^[EWI]\d{4} \d\d:.*\n/gm, "").trim();
}
