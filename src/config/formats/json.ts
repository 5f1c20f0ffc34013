import { UsageError } from "../../base/errors.ts";
import { MAX_VALUES, TOO_MANY_VALUES } from "../limits.ts";
import { Scanner } from "../scanner.ts";
import type { Node } from "../tree.ts";
import { type Scalar, toFloat, toInteger } from "../values.ts";

const WORDS: Record<string, Scalar> = {
  true: true,
  false: false,
  null: null,
  NaN: Number.NaN,
  Infinity: Infinity,
  "-Infinity": -Infinity,
};

/** JSON as Python's `json` reads it, as a tree whose nodes know their lines. `JSON.parse` would lose those, and `1.0`. */
export function parseJsonConfig(text: string, name: string): Node {
  const scanner = new Scanner(text);
  let line = 1;
  let values = 0;

  function skipSpace(): void {
    line += scanner.take(/[ \t\r\n]+/y)?.match(/\r\n?|\n/g)?.length ?? 0;
    if (scanner.sees(/\/[/*]|#/y)) throw new UsageError("JSON has no comments. Remove it, or write the file as YAML");
  }

  function fail(expected: string): never {
    const found = scanner.take(/[^\s,:]{1,30}|./sy);
    throw new UsageError(`expected ${expected}, but ${found === undefined ? "the file ends" : `found ${found}`}`);
  }

  function readItems(close: RegExp, closer: string, readItem: () => void): void {
    skipSpace();
    if (scanner.take(close)) return;
    for (;;) {
      scanner.nested(readItem);
      skipSpace();
      if (scanner.take(close)) return;
      if (!scanner.take(/,/y)) fail(`a comma or ${closer}`);
      const commaLine = line;
      skipSpace();
      if (!scanner.sees(close)) continue;
      line = commaLine;
      throw new UsageError(`JSON allows no comma before ${closer}. Remove it`);
    }
  }

  function readText(): string | undefined {
    const start = scanner.at;
    if (!scanner.take(/"/y)) return undefined;
    while (scanner.take(/[^"\\\r\n]+|\\./y));
    if (!scanner.take(/"/y)) throw new UsageError("a quote is not closed on its line");
    try {
      return JSON.parse(text.slice(start, scanner.at));
    } catch {
      throw new UsageError(
        "this text holds a backslash or a control character. Write \\\\ for a backslash, and \\t for a tab",
      );
    }
  }

  function readScalar(): Scalar {
    const word = scanner.take(/(?:true|false|null|NaN|-?Infinity)\b/y);
    if (word) return WORDS[word] as Scalar;
    const number = scanner.take(/-?(?:0|[1-9]\d*)(?:\.\d+)?(?:[eE][-+]?\d+)?(?![\w.])/y);
    if (number) return /[.eE]/.test(number) ? toFloat(Number(number)) : toInteger(number);
    return readText() ?? fail("a number, true, false, null or text in double quotes");
  }

  function readNode(): Node {
    skipSpace();
    if (++values > MAX_VALUES) throw new UsageError(TOO_MANY_VALUES);
    const from = `${name}:${line}`;
    if (scanner.take(/\[/y)) {
      const items: Node[] = [];
      readItems(/\]/y, "]", () => items.push(readNode()));
      return { kind: "list", items, from };
    }
    if (!scanner.take(/\{/y)) return { kind: "leaf", value: readScalar(), from };
    const entries = new Map<string, Node>();
    readItems(/\}/y, "}", () => {
      const place = `${name}:${line}`;
      const key = readText() ?? fail("a key in double quotes");
      if (entries.has(key)) throw new UsageError(`duplicate key ${key}, already given at ${entries.get(key)?.from}`);
      skipSpace();
      if (!scanner.take(/:/y)) fail("a colon");
      entries.set(key, { ...readNode(), from: place });
    });
    return { kind: "mapping", entries, from };
  }

  try {
    const root = readNode();
    skipSpace();
    return scanner.done ? root : fail("the end of the file");
  } catch (error) {
    throw error instanceof UsageError ? new UsageError(`${name}:${line}: ${error.message}.`) : error;
  }
}
