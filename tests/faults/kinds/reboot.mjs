// The box loses its power and starts again: no process gets to say anything, and the kernel has a new boot id.
import { all } from "../rig/until.mjs";

async function rebootBox(runs) {
  await all(runs.map((run) => run.running()));
  const { site } = runs[0];
  for (const name of ["SIGSTOP", "SIGKILL"]) {
    for (const run of runs) for (const each of run.processes) run.strike(each, name);
  }
  site.link.cut();
  await all(runs.map((run) => run.processesEnd()));
  await site.changeBootId();
  // A heartbeat counts as moving until it has stood still for some seconds.
  await all(runs.map((run) => run.handle.wait()));
  await all(runs.map((run) => run.ends("failed", /machine was restarted/)));
}

export const reboot = [{ name: "box-reboot", site: "whole-box", share: 10, inflict: rebootBox }];
