import { type ChildProcessByStdio, type SpawnOptions, spawn } from "node:child_process";
import { createInterface } from "node:readline";
import type { Readable, Writable } from "node:stream";
import { EnvironmentError } from "../base/errors.ts";
import { stringifyJson } from "../config/json.ts";
import { workerScript } from "./worker-paths.ts";

/** A Python program that stays open, and answers each call with a line of JSON. See `recipe_worker/answering.py`. */
export class PythonProcess {
  readonly #python: ChildProcessByStdio<Writable, Readable, null>;
  readonly #answers: AsyncIterator<string>;

  /** `runs` names what the program is there for, such as Optuna. */
  constructor(
    private readonly python: readonly string[],
    script: string,
    private readonly runs: string,
    options: Pick<SpawnOptions, "cwd" | "env"> = {},
  ) {
    const [program = "", ...words] = python;
    this.#python = spawn(program, [...words, workerScript(script)], { ...options, stdio: ["pipe", "pipe", "inherit"] });
    // A Python that has ended is noticed by its silence.
    for (const source of [this.#python, this.#python.stdin]) source.on("error", () => {});
    this.#answers = createInterface({ input: this.#python.stdout })[Symbol.asyncIterator]();
  }

  async call<Answer>(name: string, args: object): Promise<Answer> {
    this.#python.stdin.write(`${stringifyJson([name, args])}\n`);
    const line = await this.#answers.next();
    if (line.done) {
      const fate = this.#python.pid ? "has ended without an answer" : `could not be started as ${this.python[0]}`;
      throw new EnvironmentError(`The Python process that runs ${this.runs} ${fate}.`);
    }
    const answer = JSON.parse(line.value);
    if (answer.error) throw new EnvironmentError(answer.error);
    return answer;
  }

  close(): void {
    this.#python.stdin.end();
  }

  /** A call that is waiting fails at once, even if a child of the program still holds its output open. */
  kill(): void {
    this.#python.kill("SIGKILL");
    this.#python.stdout.push(null);
    this.#python.stdout.destroy();
  }
}
