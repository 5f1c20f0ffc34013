import { planFaults } from "./faults.ts";
import { Invariants, Violation } from "./invariants.ts";
import { Kubernetes } from "./kubernetes.ts";
import { Local } from "./local.ts";
import { Slurm } from "./slurm.ts";
import { World } from "./world.ts";

const MODELS = { local: Local, slurm: Slurm, kubernetes: Kubernetes };
/** A seed's remainder picks one of these. */
const PLATFORMS = ["local", "slurm", "kubernetes", "slurm", "kubernetes"] as const;
const MOST_STEPS = 20_000;

export interface Failure {
  seed: number;
  invariant: Violation["invariant"];
  message: string;
}

export interface Summary {
  schedules: number;
  steps: number;
  /** How often each thing happened, under its heading. */
  counts: Record<"faults and events" | "programs" | "attempts" | "runs", Record<string, number>>;
  failures: Failure[];
}

/** Runs the schedules with the seeds from `firstSeed` on, or those on `platform`, until one breaks an invariant. */
export function simulate(schedules: number, firstSeed = 0, platform?: keyof typeof MODELS): Summary {
  const counts = { "faults and events": {}, programs: {}, attempts: {}, runs: {} };
  const summary: Summary = { schedules: 0, steps: 0, counts, failures: [] };
  for (let seed = firstSeed; summary.schedules < schedules && summary.failures.length === 0; seed++) {
    if (platform && platformOf(seed) !== platform) continue;
    summary.schedules++;
    const world = new World(seed);
    const { steps, violation } = run(world);
    summary.steps += steps;
    if (violation) summary.failures.push({ seed, invariant: violation.invariant, message: violation.message });
    else tally(world, counts);
  }
  return summary;
}

/** Runs one schedule again, and gives everything that happened in it, one line each. */
export function replay(seed: number): string {
  const trace: string[] = [];
  const world = new World(seed, trace);
  const { violation } = run(world);
  const verdict = violation?.message ?? `every invariant held, and the run is ${world.platform.finalState()}`;
  const { program, policy, platform } = world;
  const heading = [`seed ${seed} on ${platform.name}`, JSON.stringify(program), JSON.stringify(policy)];
  return [...heading, ...trace, verdict].join("\n");
}

const platformOf = (seed: number) => PLATFORMS[Math.abs(seed) % PLATFORMS.length];

function run(world: World): { steps: number; violation?: Violation } {
  world.platform = new MODELS[platformOf(world.seed)](world);
  const invariants = new Invariants(world);
  let steps = 0;
  try {
    planFaults(world);
    world.platform.launch();
    while (steps++ < MOST_STEPS && world.clock.step()) invariants.afterStep();
    invariants.atEnd();
    return { steps };
  } catch (error) {
    if (error instanceof Violation) return { steps, violation: error };
    return { steps, violation: new Violation("liveness", `an error was thrown: ${error.stack}`) };
  }
}

function tally({ facts, program, folder, platform }: World, counts: Summary["counts"]): void {
  const add = (heading: keyof typeof counts, kind: string): void => {
    counts[heading][kind] = (counts[heading][kind] ?? 0) + 1;
  };
  for (const { what } of facts) add("faults and events", what);
  add("programs", program.flaw ?? "sound");
  for (const { exit } of folder.attempts) {
    const cause = exit?.cause === "exited" ? (exit.stop?.reason ?? exit.cause) : (exit?.cause ?? "no record");
    add("attempts", exit?.next ? `${cause}, then ${exit.next}` : cause);
  }
  add("runs", `${platform.name}: ${platform.finalState()}`);
}
