import { existsSync, readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { root } from "../support/cli.ts";

const manual = readdirSync(join(root, "docs"), { recursive: true })
  .filter((name) => name.endsWith(".md"))
  .map((name) => `docs/${name}`);
const proseOf = (page) => readFileSync(join(root, page), "utf8").replace(/^ *```[\s\S]*?^ *```$/gm, "");

function linksOf(page) {
  const prose = proseOf(page).replace(/`[^`\n]*`/g, "code");
  return [...prose.matchAll(/\]\((?!https?:)([^)#]*)(?:#([^)]+))?\)/g)].map(([, to, anchor]) => ({
    page,
    file: to === "" ? page : join(dirname(page), to),
    anchor,
  }));
}

/** The anchors that GitHub gives a page's headings. */
function anchorsOf(page) {
  return [...proseOf(page).matchAll(/^#+ (.*)$/gm)].map(([, heading]) =>
    heading
      .toLowerCase()
      .replace(/[^\w\- ]/g, "")
      .replaceAll(" ", "-"),
  );
}

test("every link leads to a file, and to a heading of it if it names one", () => {
  const links = ["README.md", "examples/README.md", ...manual].flatMap(linksOf);
  expect(links.map(({ file }) => file)).toContain("docs/guides/runs.md");
  const leadsNowhere = ({ file, anchor }) =>
    !existsSync(join(root, file)) || (anchor !== undefined && !anchorsOf(file).includes(anchor));
  expect(links.filter(leadsNowhere)).toEqual([]);
});

test("the manual's index lists every page", () => {
  const listed = ["docs/README.md", ...linksOf("docs/README.md").map(({ file }) => file)];
  expect(manual.filter((page) => !listed.includes(page))).toEqual([]);
});
