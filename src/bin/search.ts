// The program that drives a search: node search.mjs drive FOLDER TURN | start|stop|look|remove CLUSTER_DIR ID JSON
import { join } from "node:path";
import { isRecipeError } from "../base/errors.ts";
import { type DriverCommand, driverCommands } from "../search/driver/control.ts";
import { Turn } from "../search/driver/turns.ts";
import { SearchFolder } from "../search/folder.ts";
import { dialog } from "./unattended.ts";

const [command = "", dir = "", which = "", argument = "null"] = process.argv.slice(2);

if (command === "drive") {
  const [{ drive }, library] = await Promise.all([import("../search/driver/drive.ts"), import("../index.ts")]);
  await drive(new Turn(new SearchFolder(dir), Number(which)), { dialog, access: { library, trust: true } });
} else {
  const search = new SearchFolder(join(dir, "searches", which));
  const answer = await driverCommands[command as DriverCommand](search, JSON.parse(argument)).catch((error) => {
    if (!isRecipeError(error)) throw error;
    return { error: error.message, exitCode: error.exitCode };
  });
  await new Promise((resolve) => process.stdout.write(`${JSON.stringify(answer)}\n`, resolve));
}
// A recipe may have left a timer or a socket open.
process.exit(0);
