// Follows a page of the manual as its reader would. A fenced block that starts with a comment naming a file is written
// to that file. Each `$ ` line of a `console` block is then run, and must print the lines beneath it, in order.
// `...` stands for anything, a run id for any id, and a decimal with four or more significant digits for any decimal.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { expect } from "vitest";
import { root, writeFiles } from "./cli.ts";

const RUN_ID = String.raw`\d{8}-\d{6}-[\da-f]{6}`;
const MEASUREMENT = String.raw`\d+\.0*[1-9]\d{3,}`;

export const pageText = (page) => readFileSync(join(root, page), "utf8");

/** Returns the commands that failed, each with its exit code. One that is shown without output must succeed. */
export async function followPage(text, options) {
  const failures = [];
  let lastExitCode = 0;
  for (const [, language, body] of text.matchAll(/^```(\w+)\n([\s\S]*?)^```$/gm)) {
    const file = /^(?:\/\/|#) ([\w./-]+\.\w+)\n/.exec(body)?.[1];
    if (file) writeFiles(options.cwd, { [file]: body });
    if (language !== "console") continue;
    for (const example of body.split(/^\$ /m).slice(1)) {
      const [command, ...shown] = example.replaceAll("\\\n", " ").split("\n");
      // Each command has a shell of its own, in which `$?` is still that of the command before.
      const script = `exec 2>&1; (exit ${lastExitCode}); ${command}`;
      const { stdout, exitCode } = await execa("bash", ["-c", script], { ...options, stdin: "ignore", reject: false });
      expect(firstMissing(shown, stdout), `${command} does not print this. It printed:\n${stdout}\n`).toBeUndefined();
      if (shown.join("") === "") expect(exitCode, `${command}\n${stdout}`).toBe(0);
      if (exitCode !== 0) failures.push([command, exitCode]);
      lastExitCode = exitCode;
    }
  }
  return failures;
}

function firstMissing(shown, output) {
  let rest = output;
  for (const piece of shown.flatMap((line) => line.split("..."))) {
    const found = patternOf(piece.trim()).exec(rest);
    if (!found) return piece;
    rest = rest.slice(found.index + found[0].length);
  }
}

function patternOf(piece) {
  const literal = (text) => text.replace(/[.*+?^${}()|[\]\\]/g, "\\$&").replace(/\s+/g, "\\s+");
  const parts = piece.split(new RegExp(`(${RUN_ID}|${MEASUREMENT})`));
  const varying = (part) => (part.includes("-") ? RUN_ID : String.raw`\d+\.\d+`);
  return new RegExp(parts.map((part, index) => (index % 2 ? varying(part) : literal(part))).join(""));
}
