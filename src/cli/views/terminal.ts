import { isatty } from "node:tty";
import { stripVTControlCharacters } from "node:util";
import picocolors from "picocolors";
import type { Dialog } from "../../base/dialog.ts";
import { UsageError } from "../../base/errors.ts";
import { escapeLine, ownColour, printable } from "./printable.ts";
import { cutToWidth } from "./table.ts";

const colourful = (stream: NodeJS.WriteStream): boolean =>
  stream.isTTY === true && !process.env.NO_COLOR && process.env.TERM !== "dumb";

const COLOURS = ["bold", "dim", "red", "green", "yellow", "blue", "cyan"] as const;
type Style = Record<(typeof COLOURS)[number], (text: string) => string>;

function styleFor(stream: NodeJS.WriteStream): Style {
  const colours = picocolors.createColors(colourful(stream));
  return Object.fromEntries(COLOURS.map((name) => [name, ownColour(colours[name])])) as Style;
}

/** Colours for results, on stdout. */
export const style = styleFor(process.stdout);
/** Colours for progress and errors, on stderr. */
export const errorStyle = styleFor(process.stderr);

/** Whether stderr can hold a line that is redrawn. */
export const live = process.stderr.isTTY === true && process.env.TERM !== "dumb";

const CLEAR_LINE = "\r\x1b[K";
let progressLine: string | undefined;

function write(stream: NodeJS.WriteStream, output: string | Buffer, done?: () => void): void {
  if (progressLine !== undefined) process.stderr.write(CLEAR_LINE);
  stream.write(typeof output === "string" ? `${printable(output)}\n` : output, done);
  if (progressLine !== undefined) process.stderr.write(progressLine);
}

/** Passes on a worker's output as it is, with its colours. Settles once the reader has taken it, or has gone. */
export function relay(stream: "stdout" | "stderr", bytes: Buffer): Promise<void> {
  return new Promise((resolve) => write(process[stream], bytes, () => resolve()));
}

/**
 * Keeps a full pipe on stderr from freezing this process. A child that inherits the pipe, as the recipe's bundler
 * does, makes writes to it block for us too, and Node has no public way to undo that.
 */
export function unblockStderr(): void {
  const { isTTY, _handle } = process.stderr as { isTTY?: boolean; _handle?: { setBlocking?(blocking: boolean): void } };
  if (!isTTY) _handle?.setBlocking?.(false);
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
    progressLine = line && cutToWidth(escapeLine(stripVTControlCharacters(line)), (process.stderr.columns || 80) - 1);
    process.stderr.write(CLEAR_LINE + (progressLine ?? ""));
  },
  ask: isatty(0) && isatty(2) ? ask : undefined,
};

async function ask(text: string, { hidden = false } = {}): Promise<string> {
  const question = printable(text);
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
