// The process that supervises the runs of one local launch. It prints into `launcher.log`.
import { superviseHandedOver } from "../../launchers/local/launcher.ts";
import * as library from "../index.ts";
import { dialog, outliveStrayErrors } from "./unattended.ts";

outliveStrayErrors();
await superviseHandedOver(process.stdin, dialog, { library, trust: true });
// A callback may have left a timer or a socket open.
process.exit(0);
