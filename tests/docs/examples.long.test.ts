// A fenced block that starts with a comment naming a file is written to that file. Each `$ ` line of a `console`
// block is then run, and must print the lines beneath it, in order. `...` stands for anything.
import { readdirSync, readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { expect, test } from "vitest";
import { bin, devPython, folder, root, writeFiles } from "../support/cli.ts";

const pages = [
  "README.md",
  ...readdirSync(join(root, "docs"), { recursive: true })
    .filter((name) => name.endsWith(".md") && !name.startsWith("tutorials/"))
    .map((name) => `docs/${name}`),
];
const textOf = (page) => readFileSync(join(root, page), "utf8");

const tools = folder();
symlinkSync(bin, join(tools, "recipe"));
const env = { PATH: `${tools}:${process.env.PATH}`, RECIPE_PYTHON: devPython, NO_COLOR: "1" };

function patternOf(lines) {
  const literal = (text) => text.replace(/[.*+?^${}()|[\]\\]/g, "\\$&").replace(/\s+/g, "\\s+");
  const pieces = lines.flatMap((line) => line.split("...")).map((piece) => literal(piece.trim()));
  return new RegExp(pieces.filter(Boolean).join("[\\s\\S]*?"));
}

test.each(pages.filter((page) => textOf(page).includes("```console")))(
  "the examples of %s print what it shows",
  async (page) => {
    const cwd = folder({ "recipe.yaml": "" });
    for (const [, language, body] of textOf(page).matchAll(/^```(\w+)\n([\s\S]*?)^```$/gm)) {
      const file = /^(?:\/\/|#) ([\w./-]+\.\w+)\n/.exec(body)?.[1];
      if (file) writeFiles(cwd, { [file]: body });
      if (language !== "console") continue;
      for (const example of body.split(/^\$ /m).slice(1)) {
        const [command, ...shown] = example.replaceAll("\\\n", " ").split("\n");
        const { stdout, exitCode } = await execa("bash", ["-c", `exec 2>&1; ${command}`], { cwd, env, reject: false });
        expect(stdout, command).toMatch(patternOf(shown));
        if (shown.join("") === "") expect(exitCode, `${command}\n${stdout}`).toBe(0);
      }
    }
  },
);
