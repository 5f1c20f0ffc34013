// The process that supervises the runs of one local launch. It has no terminal, and prints into `launcher.log`.
import { writeSync } from "node:fs";
import { superviseHandedOver } from "../../launchers/local/launcher.ts";
import { unlessDiskFails } from "../base/disk-failure.ts";
import * as library from "../index.ts";

const notice = (message: string): void => void unlessDiskFails(() => writeSync(2, `${message}\n`));
// What a callback throws from a timer of its own, or a log on a full disk, must not end the supervision of every run.
process.on("uncaughtException", (error) => notice(`warning: an error outside any run's checks: ${error?.stack}`));

await superviseHandedOver(process.stdin, { notice, progress() {} }, { library, trust: true });
// A callback may have left a timer or a socket open.
process.exit(0);
