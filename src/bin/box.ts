// The program on an SSH box: node job.mjs box start FILE | supervise DIR | states DIR ATTEMPT... | stop DIR REQUEST RUN...
import { startOnBox, statesOnBox, stopOnBox, superviseOnBox } from "../../launchers/ssh/on-box.ts";
import { dialog, outliveStrayErrors } from "./unattended.ts";

export async function runOnBox([command, path = "", ...words]: string[]): Promise<number> {
  if (command === "start") await startOnBox(path);
  else if (command === "stop") stopOnBox(path, words[0] ?? "", words.slice(1));
  else if (command === "states") {
    const states = JSON.stringify(await statesOnBox(path, words));
    await new Promise((resolve) => process.stdout.write(`${states}\n`, resolve));
  } else {
    outliveStrayErrors();
    await superviseOnBox(path, process.stdin, dialog, { library: await import("../index.ts"), trust: true });
  }
  return 0;
}
