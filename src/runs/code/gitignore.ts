import { readFileSync } from "node:fs";
import { join, relative, sep } from "node:path";
import ignore from "ignore";
import { unlessMissing } from "../../base/missing.ts";

/** Tells which paths the `.gitignore` files below `root` ignore, without git. Ask about a folder before its contents. */
export function gitignoreMatcher(root: string): (path: string, isFolder: boolean) => boolean {
  type Rules = { patterns: string[]; matcher: ignore.Ignore };
  const compile = (patterns: string[]): Rules => ({
    patterns,
    matcher: ignore({ ignorecase: false, allowRelativePaths: true }).add(patterns),
  });
  const byFolder = new Map<string, Rules>();

  function rulesIn(folders: readonly string[]): Rules {
    const folder = folders.join("/");
    let rules = byFolder.get(folder);
    if (!rules) {
      const above = folder ? rulesIn(folders.slice(0, -1)) : compile(patternsIn(join(root, ".git/info/exclude")));
      const own = patternsIn(join(root, folder, ".gitignore")).map((pattern) => fromRoot(pattern, folder));
      rules = own.length > 0 ? compile([...above.patterns, ...own]) : above;
      byFolder.set(folder, rules);
    }
    return rules;
  }

  return (path, isFolder) => {
    const parts = relative(root, path).split(sep);
    return rulesIn(parts.slice(0, -1)).matcher.ignores(parts.join("/") + (isFolder ? "/" : ""));
  };
}

function patternsIn(file: string): string[] {
  const text = unlessMissing(() => readFileSync(file, "utf8")) ?? "";
  const lines = text.replace(/^\uFEFF/, "").split(/\r?\n/);
  return lines.filter((line) => line.trim() !== "" && !line.startsWith("#"));
}

/** Rewrites a pattern of a nested `.gitignore` so that it means the same at the root. */
function fromRoot(line: string, folder: string): string {
  if (folder === "") return line;
  const [negation, pattern] = line.startsWith("!") ? ["!", line.slice(1)] : ["", line];
  const isAnchored = pattern.trimEnd().slice(0, -1).includes("/");
  return `${negation}/${folder.replace(/[\\*?[]/g, "\\$&")}/${isAnchored ? pattern.replace(/^\//, "") : `**/${pattern}`}`;
}
