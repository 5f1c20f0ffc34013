import { EnvironmentError } from "../../src/base/errors.ts";
import { exportedEnv, type LoginNode } from "./login-node.ts";
import { jobProgram, requireNode } from "./node.ts";
import { setupIfNodeNeedsIt } from "./setup-lines.ts";
import type { Part } from "./ssh/parts.ts";
import { packagePath } from "./stored.ts";
import { answerTo, survey } from "./survey.ts";
import { uploadCode } from "./upload.ts";

export interface ProgramCall {
  /** Completes "could not ...". */
  task: string;
  /** The program's command, and its arguments after the cluster's `dir`, as shell words. */
  words: readonly [string, ...string[]];
  /** Lines of bash to run before and after it. */
  before?: readonly string[];
  after?: readonly string[];
  /** Whether the call starts something that needs the environment of a login shell. */
  needsProfile?: boolean;
}

/** Calls this version's own program on a box or a login node, since only there can its processes be seen and signalled. */
export class RemoteProgram {
  /** A Node that is known to have run there. */
  node: string | undefined;

  /** The last argument names its bundle in dist/, and the words that come before a command. */
  constructor(
    private readonly login: LoginNode,
    private readonly program: readonly [string, ...string[]],
  ) {}

  /** Gives what the program has printed, and the parts that the other lines have sent. */
  async call(call: ProgramCall): Promise<{ printed: string; parts: Part[] }> {
    let parts = this.node === undefined ? [] : await this.#ask(call);
    if (!answerTo(parts, "program").ok) {
      // The run is from another version or another machine, or files have been purged.
      const found = await survey(this.login, { ignoresSetupFailure: true });
      this.node = await requireNode(this.login, found.node);
      await uploadCode(this.login, new Map());
      parts = await this.#ask(call);
    }
    const { ok, text } = answerTo(parts, "program");
    if (!ok) throw new EnvironmentError(`could not ${call.task} on ${this.login.name}: ${text}`);
    return { printed: text.slice(text.lastIndexOf("\n") + 1), parts };
  }

  #ask({ task, words: [command, ...words], before = [], after = [], needsProfile }: ProgramCall): Promise<Part[]> {
    const { cluster } = this.login;
    const [bundle, ...first] = this.program;
    const lines = [
      ...before,
      "program() (",
      ...exportedEnv(cluster),
      setupIfNodeNeedsIt(cluster, this.node as string),
      `RECIPE_PACKAGE_DIR=$recipe_dir/${packagePath()}`,
      `${jobProgram(this.node as string, bundle)} ${[...first, command].join(" ")} "$recipe_dir" ${words.join(" ")}\n)`,
      "send_result program program",
      ...after,
    ];
    return needsProfile ? this.login.ask(task, lines, { runsSetup: true }) : this.login.askQuickly(task, lines);
  }
}
