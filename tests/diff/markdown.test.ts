import { expect, test } from "vitest";
import { markdownOf } from "../../src/diff/markdown.ts";
import { compareVariants } from "../../src/diff/report.ts";
import { sideOf } from "../../src/diff/side.ts";
import { command, compile, defineRecipe } from "../../src/index.ts";

const variant = (recipe, config) => ({
  recipe,
  side: sideOf(compile(defineRecipe({ task: command(["true"]), config }))),
});
const markdown = (before, after) => markdownOf({ before: "main", after: "work", ...compareVariants(before, after) });

test("users' keys, values and names stay within code spans and their own cells", () => {
  const value = "a|b `c` <img src=x>\n# @everyone \\|";
  const changed = markdown([variant("@team", { "`k|\n": "" })], [variant("@team", { "`k|\n": value })]);
  expect(changed).toContain('| `` `k\\|\\n `` | `""` | ``"a\\|b `c` <img src=x>\\n# @everyone \\\\\\|"`` | unknown |');
  expect(changed.replace(/(`+).*?(?<!`)\1(?!`)/g, "")).not.toMatch(/[@<`]/);
});

test("an error cannot close its fence", () => {
  const text = markdown([], [{ recipe: "a", error: "```\n@everyone" }]);
  expect(text).toContain("````text\n```\n@everyone\n````");
});

test("a change that hits many recipes is shown once, with their names", () => {
  const all = (lr) => ["a", "b", "c"].map((name) => variant(name, { lr, name: name === "c" ? lr : 0 }));
  const text = markdown(all(1), all(2));
  expect(text.match(/`lr`/g)).toHaveLength(1);
  expect(text).toMatch(/Changed:\*\* `a`, `b`, `c`\n.*`lr`.*Changed:\*\* `c`\n.*`name`/s);
});

test("a report fits in a comment, and is cut outside any fence", () => {
  const text = markdown([], [{ recipe: "a", error: "@everyone, this is long\n".repeat(5000) }]);
  expect(text.length).toBeLessThan(65_536);
  expect(text).toMatch(/long\n```\n\n\*The rest is left out/);
});
