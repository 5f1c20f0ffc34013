const COMMENT = String.raw`//.*|/\*[^]*?\*/`;
const STRING = String.raw`"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'|\x60(?:\\[^]|[^\x60\\])*\x60`;
const TOKEN = new RegExp(String.raw`\s+|${COMMENT}|${STRING}|[\w$\x80-\uffff]+|[^]`, "y");

interface Bracket {
  opener: string;
  /** The key or position being read. Parentheses within the call add nothing to a path. */
  key: string | undefined;
  atStart: boolean;
}

/**
 * The line of each key written in the arguments of the call at a place, by dotted path: `0.trainer.max_iter`.
 * A stack trace gives only the line of the call, and loading a TypeScript parser would take longer than a whole plan.
 */
export function keyLines(source: string, startLine: number, column: number): Map<string, number> {
  const lines = new Map<string, number>();
  const open: Bracket[] = [];
  let line = startLine;
  let offset = 0;
  for (let skipped = 1; skipped < startLine; skipped++) offset = source.indexOf("\n", offset) + 1;
  TOKEN.lastIndex = Math.max(0, source.indexOf("(", offset + column - 1));

  for (let match = TOKEN.exec(source); match; match = TOKEN.exec(source)) {
    const [token] = match;
    const inner = open.at(-1);
    if (!/^(\s|\/[/*])/.test(token)) {
      if (inner?.atStart && !",)]}".includes(token)) {
        if (inner.opener === "{") inner.key = token.replace(/^["']|["']$/g, "");
        if (inner.key !== undefined) lines.set(open.flatMap(({ key }) => key ?? []).join("."), line);
        inner.atStart = false;
      }
      if ("([{".includes(token)) {
        open.push({ opener: token, key: token === "[" || !inner ? "0" : undefined, atStart: true });
      } else if (")]}".includes(token)) {
        open.pop();
        if (open.length === 0) break;
      } else if (token === "," && inner) {
        inner.atStart = true;
        if (inner.opener !== "{" && inner.key !== undefined) inner.key = String(Number(inner.key) + 1);
      }
    }
    if (token.includes("\n")) line += token.split("\n").length - 1;
  }
  return lines;
}
