import { expect, test } from "vitest";
import { ownColour } from "../../src/cli/views/printable.ts";
import { cutToWidth, table } from "../../src/cli/views/table.ts";
import { folder, recipe } from "../support/cli.ts";

test.each([
  ["CJK", "日本語", ""],
  ["emoji", "🚀👩‍🔬", "  "],
  ["combining accents", "e\u0301te\u0301", "   "],
  ["colours", ownColour((text) => `\x1b[1m${text}\x1b[22m`)("学"), "    "],
])("a column lines up past %s", (_kind, cell, padding) => {
  const rows = [cell, "abcdef"].map((first) => [first, "|"]);
  expect(table(rows)).toBe(`${cell}${padding}  |\nabcdef  |`);
});

test("a line is cut by its width, and never within a character", () => {
  expect([cutToWidth("ab日本語", 5), cutToWidth("🚀🚀", 3), cutToWidth("abc", 5)]).toEqual(["ab日", "🚀", "abc"]);
});

test("the built command lines up wide text", async () => {
  const { stdout } = await recipe(folder({ "a.yaml": "k: x" }), ["plan", "a.yaml", "-m", "k=日本語,abcd"]);
  expect(stdout).toMatch(/^# {2}k {7}hash\n0 {2}日本語 {2}\w{12}\n1 {2}abcd {4}\w{12}\n/);
});
