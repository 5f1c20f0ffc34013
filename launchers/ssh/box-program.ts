import type { Box } from "../../schemas/cluster.ts";
import { EnvironmentError } from "../../src/base/errors.ts";
import { exportedEnv, type LoginNode } from "../remote/login-node.ts";
import { jobProgram, requireNode } from "../remote/node.ts";
import { setupIfNodeNeedsIt } from "../remote/setup-lines.ts";
import type { Part } from "../remote/ssh/parts.ts";
import { answerTo, survey } from "../remote/survey.ts";
import { packagePath, uploadCode } from "../remote/upload.ts";

export interface BoxCall {
  /** Completes "could not ...". */
  task: string;
  /** The command of `src/bin/box.ts`, and its arguments after the box's `dir`, as shell words. */
  words: readonly [string, ...string[]];
  /** Lines of bash to run before and after it. */
  before?: readonly string[];
  after?: readonly string[];
}

/** Calls this version's own program on the box, since only there can a run's processes be seen and signalled. */
export class BoxProgram {
  /** A Node that is known to have run there. */
  node: string | undefined;

  constructor(private readonly login: LoginNode<Box>) {}

  /** Gives what the program has printed, and the parts that the other lines have sent. */
  async call(call: BoxCall): Promise<{ printed: string; parts: Part[] }> {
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

  #ask({ task, words: [command, ...words], before = [], after = [] }: BoxCall): Promise<Part[]> {
    const { cluster } = this.login;
    const lines = [
      ...before,
      "program() (",
      ...exportedEnv(cluster),
      setupIfNodeNeedsIt(cluster, this.node as string),
      `RECIPE_PACKAGE_DIR=$recipe_dir/${packagePath()}`,
      `${jobProgram(this.node as string)} box ${command} "$recipe_dir" ${words.join(" ")}\n)`,
      "send_result program program",
      ...after,
    ];
    return this.login.askQuickly(task, lines);
  }
}
