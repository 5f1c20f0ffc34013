import type { Tracker } from "../../../schemas/audience.ts";
import type { State } from "../../../schemas/run.ts";
import { exactConfig } from "../../plan/plan-file.ts";
import { PythonProcess } from "../../python/python-process.ts";
import { audienceOf } from "../../runs/audience.ts";
import type { RunFolder } from "../../runs/store/folder.ts";
import type { Site } from "../site.ts";
import { ownLoggerFile, TRACKER_NAMES, trackerDir } from "./files.ts";
import { PointReader, type Position } from "./points.ts";

/** The run's state, which a tracker is told when its feed ends. */
export interface Standing {
  state: State;
  message: string;
  /** When it ended, if it has. */
  time?: number;
}

/** A tracker's own Python client, in a process of its own. It takes one run after another. */
export class TrackerClient {
  readonly #python: PythonProcess;
  #points!: PointReader;

  constructor(
    private readonly tracker: Tracker,
    { python, dir, env }: Site,
  ) {
    const runs = `the client of ${TRACKER_NAMES[tracker.kind]}`;
    this.#python = new PythonProcess([python], "trackers/__main__.py", runs, { cwd: dir, env });
  }

  /** Finds or makes the run in the tracker, and learns how much of it is there. */
  async open(run: RunFolder, isLive: boolean): Promise<void> {
    const { tracker } = this;
    const { id, recipe, created, sweep, launcher } = run.record;
    const [plan, { commit, dirty }] = [run.plan(), run.code()];
    const [group, pipeline] = [sweep?.id, audienceOf(run)?.pipeline?.id];
    const overrides = plan.overrides.join(" ");
    const facts = {
      id,
      recipe,
      commit,
      dirty,
      sweep: group,
      pipeline,
      place: launcher.place,
      plan: plan.hash,
      overrides,
    };
    const { position } = await this.#python.call<{ position: Position | null }>("open", {
      tracker,
      run: {
        ...{ id, created, group: group ?? pipeline ?? null, is_live: isLive },
        name: [recipe, ...(sweep?.varied ?? []), id].join(" "),
        // As it is stored, with a secret's name in place of its value.
        config: exactConfig(plan),
        facts: Object.fromEntries(Object.entries(facts).filter(([, value]) => (value ?? "") !== "")),
        dir: run.path(trackerDir(tracker)),
        own_logger_file: run.path(ownLoggerFile(tracker)),
      },
    });
    this.#points = new PointReader(run, position ?? [0, 0]);
  }

  /** Sends what the tracker lacks, and gives the number of values. */
  async catchUp(isGrowing: boolean): Promise<number> {
    let sent = 0;
    for await (const points of this.#points.read(isGrowing)) {
      await this.#python.call("log", { points });
      for (const { metrics } of points) sent += Object.keys(metrics).length;
    }
    return sent;
  }

  get damage(): string | undefined {
    return this.#points.damage;
  }

  async leave({ state, message, time }: Standing): Promise<void> {
    await this.#python.call("leave", { state, message, time: time ?? null });
  }

  close(): void {
    this.#python.close();
  }

  kill(): void {
    this.#python.kill();
  }
}
