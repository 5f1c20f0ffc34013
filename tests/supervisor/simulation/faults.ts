import { duration } from "./scenario.ts";
import { EXIT_CODES } from "./workers.ts";
import type { Faults, World } from "./world.ts";

/** After this many seconds, a person ends a run that hangs with no limit set. */
const PERSONS_PATIENCE = 9000;

/** Plans one schedule's faults. Some come at a random time, and some just after a turning point in an attempt's life. */
export function planFaults(world: World): void {
  const { random, clock, program } = world;
  const strike = (): void => {
    if (world.platform.isOver) return;
    const faults = random.chance(0.3) ? commonFaults(world) : world.platform.faults;
    random.pick(Object.values(faults))();
  };
  const loseHope = (times: number): void => {
    if (world.platform.isOver) return;
    world.platform.endHungRun?.();
    if (times > 1) clock.after(PERSONS_PATIENCE, () => loseHope(times - 1));
  };
  clock.after(PERSONS_PATIENCE, () => loseHope(5));
  let aimed = 0;
  for (let left = random.pick([0, 1, 1, 2, 2, 3, 4, 5]); left > 0; left--) {
    if (random.chance(0.5)) aimed++;
    else clock.after(random.between(0, 1.2 * duration(program)), strike);
  }
  world.onTurningPoint = () => {
    if (aimed === 0 || !random.chance(0.25)) return;
    aimed--;
    clock.after(random.lag(), strike);
  };
}

/** The faults that can strike on any platform. */
function commonFaults(world: World): Faults {
  const { folder, clock, random, supervisor } = world;
  const { workers } = folder.latest;
  const breakDisk = (state: "full" | "read-only") => () => {
    if (!folder.isWritable) return false;
    folder.disk = state;
    if (random.chance(0.5)) clock.after(random.pick([1, 30]), () => Object.assign(folder, { disk: "fine" }));
    return world.note(`disk ${state}`);
  };
  const hang = (isUnkillable: boolean) => () => {
    if (!workers?.isAlive) return false;
    workers.isUnkillable = isUnkillable;
    workers.hang();
    return world.note(isUnkillable ? "unkillable workers" : "hang");
  };
  return {
    "disk full": breakDisk("full"),
    "disk read-only": breakDisk("read-only"),
    hang: hang(false),
    "unkillable workers": hang(true),
    crash: () => {
      if (!workers?.isAlive) return false;
      workers.crash();
      return world.note("crash");
    },
    "supervisor killed": () => {
      if (!supervisor?.isAlive) return false;
      world.note("supervisor killed");
      supervisor.end(EXIT_CODES.SIGKILL);
      return true;
    },
  };
}
