import { spawn } from "node:child_process";

// Each line on stdin is the current list of process groups. The pipe closes however the launcher ends.
const SCRIPT = `
trap '' INT TERM HUP QUIT USR1 USR2
while read -r line; do groups=$line; done
signal() { alive=1; for group in $groups; do kill -s "$1" -- "-$group" && alive=0; done; return $alive; }
signal TERM || exit 0
for tick in 1 2 3 4 5 6 7 8 9 10; do sleep 0.1; signal 0 || exit 0; done
signal KILL
`;

export interface Reaper {
  pid: number | undefined;
  watch(groups: Iterable<number>): void;
  dismiss(): void;
}

/** Starts a shell that ends the watched process groups if this process dies, even by `kill -9`. */
export function startReaper(): Reaper {
  const shell = spawn("/bin/sh", ["-c", SCRIPT, "recipe-reaper"], {
    stdio: ["pipe", "ignore", "ignore"],
    detached: true,
  });
  // Without a reaper the workers are still ended in every case but a `kill -9` of this process.
  for (const source of [shell, shell.stdin]) source.on("error", () => {});
  return {
    pid: shell.pid,
    watch: (groups) => shell.stdin.write(`${[...groups].join(" ")}\n`),
    dismiss: () => shell.stdin.end("\n"),
  };
}
