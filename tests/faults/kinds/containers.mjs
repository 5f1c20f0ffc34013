// The run is where the reader cannot see its processes, or under a host's name that is not the reader's.
import assert from "node:assert/strict";
import { existsSync } from "node:fs";

const RENAMED = ["--uts", "sh", "-c", 'hostname elsewhere && exec "$@"', "sh"];

async function inOtherNamespace(run, dice) {
  const container = ["unshare", "--pid", "--fork", "--mount-proc", ...(dice.flip() ? RENAMED : [])];
  await run.runningInForeground(container);
  await run.goesOn();
  await run.isProtected();
  if (dice.flip()) return run.cancel();

  // The container's first process takes all the others with it, and nothing can prove that from outside.
  run.strike(run.find("command"), "SIGKILL");
  await run.processesEnd();
  await run.command;
  // The supervisor sees its command go a moment before its own end, which is sometimes enough to record that.
  if (existsSync(run.path(`attempts/${run.attempt}/exit.json`))) return run.ends("failed", /launcher was killed/);
  // A heartbeat counts as moving until it has stood still for some seconds.
  await run.handle.wait();
  await run.isShownAs("unknown", /no sign of life/);
  await assert.rejects(run.resume(), /--force/);
  await run.resume({ force: true });
  await run.begins();
}

async function underOtherName(run, dice) {
  await run.runningInForeground(["unshare", ...RENAMED]);
  await run.goesOn();
  await run.isProtected();
  run.strike(run.find(dice.pick(["command", "supervisor"])), "SIGKILL");
  await run.ends("failed", /launcher was killed/);
}

export const containers = [
  { name: "other-pid-namespace", site: "local", needsRoot: true, share: 14, inflict: inOtherNamespace },
  { name: "other-host-name", site: "local", needsRoot: true, share: 12, inflict: underOtherName },
];
