import { readdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { test } from "vitest";
import { bin, devPython, folder, root } from "../support/cli.ts";
import { followPage, pageText } from "../support/manual.ts";

const pages = [
  "README.md",
  ...readdirSync(join(root, "docs"), { recursive: true })
    .filter((name) => name.endsWith(".md") && !name.startsWith("tutorials/"))
    .map((name) => `docs/${name}`),
];

const tools = folder();
symlinkSync(bin, join(tools, "recipe"));
const env = { PATH: `${tools}:${process.env.PATH}`, RECIPE_PYTHON: devPython, NO_COLOR: "1" };

test.each(pages.filter((page) => pageText(page).includes("```console")))(
  "the examples of %s print what it shows",
  async (page) => {
    await followPage(pageText(page), { cwd: folder({ "recipe.yaml": "" }), env });
  },
);
