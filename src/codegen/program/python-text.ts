// Enough of Python's syntax to read a decorator's arguments, so that planning needs no Python.
import { readFileSync } from "node:fs";

const STRING = String.raw`"""(?:\\.|[^\\])*?"""|'''(?:\\.|[^\\])*?'''|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'`;
const TOKEN = new RegExp(
  String.raw`#[^\n]*|\\\n|[rbfuRBFU]{0,2}(?:${STRING})|[\p{ID_Continue}.]+|\*\*|==|\n[ \t]*|\S`,
  "gsu",
);

/** A logical line, without its comments. */
export interface Statement {
  indent: number;
  /** A dotted name is one token, and so is a string. */
  tokens: string[];
}

export function readPython(file: string): string {
  return new TextDecoder().decode(readFileSync(file)).replace(/\r\n?/g, "\n");
}

export function statementsOf(text: string): Statement[] {
  const statements: Statement[] = [];
  let depth = 0;
  for (const [token] of `\n${text}`.matchAll(TOKEN)) {
    if (token.startsWith("\n") && depth <= 0) statements.push({ indent: token.length - 1, tokens: [] });
    if (/^(#|\\?\n)/.test(token)) continue;
    depth += nesting(token);
    statements.at(-1)?.tokens.push(token);
  }
  return statements.filter(({ tokens }) => tokens.length > 0);
}

/** The items between the bracket at `open` and its partner, each as its tokens. */
export function itemsAt(tokens: readonly string[], open: number): string[][] {
  const items: string[][] = [[]];
  let depth = 0;
  for (const token of tokens.slice(open + 1)) {
    depth += nesting(token);
    if (depth < 0) break;
    if (token === "," && depth === 0) items.push([]);
    else items.at(-1)?.push(token);
  }
  return items.filter((item) => item.length > 0);
}

/** What stands between a string's quotes. Undefined for any other token. */
export function stringIn(token: string | undefined): string | undefined {
  return /^\w{0,2}("""|'''|"|')(.*)\1$/s.exec(token ?? "")?.[2];
}

function nesting(token: string): number {
  return /^[([{]$/.test(token) ? 1 : /^[)\]}]$/.test(token) ? -1 : 0;
}
