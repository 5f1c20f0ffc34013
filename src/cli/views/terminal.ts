import { isatty } from "node:tty";
import picocolors from "picocolors";
import type { Dialog } from "../../base/dialog.ts";
import { UsageError } from "../../base/errors.ts";
import { cutToWidth } from "./table.ts";

const colourful = (stream: NodeJS.WriteStream): boolean =>
  stream.isTTY === true && !process.env.NO_COLOR && process.env.TERM !== "dumb";

/** Colours for results, on stdout. */
export const style = picocolors.createColors(colourful(process.stdout));
/** Colours for progress and errors, on stderr. */
export const errorStyle = picocolors.createColors(colourful(process.stderr));

/** Whether stderr can hold a line that is redrawn. */
export const live = process.stderr.isTTY === true && process.env.TERM !== "dumb";

const CLEAR_LINE = "\r\x1b[K";
let progressLine: string | undefined;

function write(stream: NodeJS.WriteStream, text: string): void {
  if (progressLine !== undefined) process.stderr.write(CLEAR_LINE);
  stream.write(`${text}\n`);
  if (progressLine !== undefined) process.stderr.write(progressLine);
}

/** A line of the command's result. */
export function print(text: string): void {
  write(process.stdout, text);
}

export function printError(message: string): void {
  dialog.progress(undefined);
  write(process.stderr, `${errorStyle.red("error:")} ${message}`);
}

export const dialog: Dialog = {
  notice: (message) => write(process.stderr, message),
  progress(line) {
    if (!live || line === progressLine) return;
    // A line that wraps could not be cleared again.
    progressLine = line && cutToWidth(line, (process.stderr.columns || 80) - 1);
    process.stderr.write(CLEAR_LINE + (progressLine ?? ""));
  },
  ask: isatty(0) && isatty(2) ? ask : undefined,
};

async function ask(question: string, { hidden = false } = {}): Promise<string> {
  const { createInterface } = await import("node:readline");
  dialog.progress(undefined);
  if (hidden) process.stderr.write(question);
  const reader = createInterface({ input: process.stdin, output: hidden ? undefined : process.stderr, terminal: true });
  reader.on("SIGINT", () => process.exit(130));
  const answer = await new Promise<string | undefined>((resolve) => {
    reader.on("close", () => resolve(undefined)).question(hidden ? "" : question, resolve);
  });
  reader.close();
  if (hidden || answer === undefined) process.stderr.write("\n");
  // Ctrl-D must not pass for Enter, which may mean yes.
  if (answer === undefined) throw new UsageError("The question was not answered, so nothing was done.");
  return answer;
}
