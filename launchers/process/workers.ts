import { closeSync, openSync } from "node:fs";
import type { Owner } from "../../schemas/run.ts";
import { identify } from "../../src/base/process-identity.ts";
import type { Launch } from "../../src/runs/launcher.ts";
import { logPath } from "../../src/runs/store/log-tail.ts";
import type { WorkerExit, WorkerSignal } from "../../src/supervisor/protocol.ts";
import { ProcessGroups } from "./process-groups.ts";
import { type Placement, workerCommands } from "./worker-commands.ts";

/** The workers of one attempt on this machine. They start at once, each with its log. */
export class Workers {
  /** Resolves when all have exited, or have been abandoned. */
  readonly gone: Promise<void>;
  readonly #groups: ProcessGroups;
  /** A command may be a wrapper that does not pass TERM on. */
  readonly #isWrapper: boolean;
  #giveUp = (): void => {};

  constructor(launch: Launch, placement: Placement, onExit: (exit: WorkerExit) => void) {
    const commands = workerCommands(launch, placement);
    const logs = commands.map(({ rank }) => openSync(logPath(launch.run.dir, launch.attempt, rank), "a"));
    this.#groups = new ProcessGroups();
    this.#isWrapper = launch.plan.task?.kind === "command";
    const started = commands.map((command, index) => this.#groups.start(command, ["ignore", logs[index], logs[index]]));
    for (const log of logs) closeSync(log);
    const exits = Promise.all(started.map(({ exited }) => exited.then(onExit)));
    const abandoned = new Promise<void>((resolve) => (this.#giveUp = resolve));
    this.gone = Promise.race([exits, abandoned]).then(() => this.#groups.reaper.dismiss());
  }

  get processes(): Pick<Owner, "reaper" | "workers"> {
    const { reaper, living } = this.#groups;
    return { reaper: reaper.pid === undefined ? undefined : identify(reaper.pid), workers: [...living].map(identify) };
  }

  signal(signal: WorkerSignal): void {
    // A data loader's processes have no use for TERM.
    if (signal === "stop") this.#groups.signal("SIGTERM", this.#isWrapper ? "groups" : "leaders");
    else if (signal === "terminate") this.#groups.signal("SIGTERM");
    // The worker prints every thread's Python stack on this signal, and other programs ignore it.
    else if (signal === "dump") this.#groups.signal("SIGURG");
    else if (signal === "kill") this.#groups.signal("SIGKILL");
    else if (signal === "abandon") this.#giveUp();
  }
}
