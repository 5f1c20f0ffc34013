/** What a Python file does, in order, whenever it is run. */
export type Statement =
  /** `module` keeps the dots of a relative import. `names` follow `from module import`. */
  | { kind: "import"; module: string; names: string[] }
  /** From here on, imports may find what they would not have found at the start. */
  | { kind: "changes-path" };

const STRING_OR_COMMENT =
  /"""(?:\\[\s\S]|[\s\S])*?"""|'''(?:\\[\s\S]|[\s\S])*?'''|"(?:\\[\s\S]|[^"\\\n])*"|'(?:\\[\s\S]|[^'\\\n])*'|#.*/g;
const CHANGES_PATH =
  /\bsys\s*\.\s*(path|meta_path|path_hooks|modules)\b|\bfrom sys import\b.*\bpath\b|\b(addsitedir|\w*rootutils|autoroot\w*)|"pip"/;

/**
 * The imports that are sure to be run. One under `try`, `if` or `def` may be optional, and so is left out, except in
 * `entry`: the function that the task calls, or `__main__` for a script's `if __name__ == "__main__"` block.
 */
export function certainImports(source: string, entry?: string): Statement[] {
  const statements: Statement[] = [];
  const opensEntry =
    entry === "__main__"
      ? /^if __name__ ?== ?"__main__" ?:$/
      : new RegExp(`^(async )?def ${entry?.replace(/\W/g, "")}\\b`);
  // The entry function runs only after the whole file has.
  const inEntry: Statement[] = [];
  let body: { indent?: number } | undefined;
  for (const { indent, text } of logicalLines(source)) {
    if (indent === 0) body = entry && opensEntry.test(text) ? {} : undefined;
    else if (body) body.indent ??= indent;
    if (body && /\b(return|exit)\b/.test(text)) body = undefined;
    const list = body ? inEntry : statements;
    if ((indent === 0 || indent === body?.indent) && /^(import|from)\b/.test(text))
      list.push(...text.split(";").flatMap(importsOf));
    if (CHANGES_PATH.test(text)) list.push({ kind: "changes-path" });
  }
  return [...statements, ...inEntry];
}

function importsOf(text: string): Statement[] {
  const namesIn = (list: string): string[] => list.split(",").flatMap((item) => /[\w.]+/.exec(item)?.[0] ?? []);
  const [, module, names] = /^\s*from\s*([\w.]+?)\s*\bimport\b(.*)/.exec(text) ?? [];
  if (module && names) return [{ kind: "import", module, names: namesIn(names) }];
  return namesIn(/^\s*import\s(.*)/.exec(text)?.[1] ?? "").map((name) => ({ kind: "import", module: name, names: [] }));
}

/** Statements with their continuation lines joined, without comments, and with only the strings that matter here. */
function* logicalLines(source: string): Generator<{ indent: number; text: string }> {
  const plain = source
    .replace(/^\uFEFF/, "")
    .replace(/\r\n?/g, "\n")
    .replace(STRING_OR_COMMENT, (text) =>
      text[0] === "#" ? "" : `"${/^.(?:uv )?(__main__|pip)\b/.exec(text)?.[1] ?? ""}"`,
    )
    .replaceAll("\\\n", " ");
  let [held, depth] = ["", 0];
  for (const line of plain.split("\n")) {
    held += `${line} `;
    depth = Math.max(0, depth + line.split(/[([{]/).length - line.split(/[)\]}]/).length);
    if (depth > 0) continue;
    if (held.trim()) yield { indent: held.search(/\S/), text: held.trim() };
    held = "";
  }
}
