import { UsageError } from "../base/errors.ts";
import { MAX_DEPTH, TOO_DEEP } from "./limits.ts";

/** A position in text, for the parsers of overrides and of references. Patterns must be sticky. */
export class Scanner {
  at = 0;
  private depth = 0;

  constructor(readonly text: string) {}

  get done(): boolean {
    return this.at >= this.text.length;
  }

  sees(pattern: RegExp): boolean {
    pattern.lastIndex = this.at;
    return pattern.test(this.text);
  }

  take(pattern: RegExp): string | undefined {
    if (!this.sees(pattern)) return undefined;
    const start = this.at;
    this.at = pattern.lastIndex;
    return this.text.slice(start, this.at);
  }

  expect(pattern: RegExp, what: string): string {
    return this.take(pattern) ?? this.fail(what);
  }

  fail(expected: string): never {
    const found = this.done
      ? "at the end"
      : `but found ${JSON.stringify(this.text[this.at])} at character ${this.at + 1}`;
    throw new UsageError(`expected ${expected} ${found}`);
  }

  /** Items between commas, up to and including `close`. */
  sequence<T>(close: RegExp, closer: string, item: () => T): T[] {
    return this.nested(() => {
      const items: T[] = [];
      if (this.take(close) !== undefined) return items;
      do items.push(item());
      while (this.take(/[ \t]*,[ \t]*/y));
      this.expect(close, `a comma or ${closer}`);
      return items;
    });
  }

  nested<T>(read: () => T): T {
    if (++this.depth > MAX_DEPTH) throw new UsageError(TOO_DEEP);
    const result = read();
    this.depth--;
    return result;
  }
}

export const CLOSE_LIST = /[ \t]*\]/y;
export const CLOSE_BRACE = /[ \t]*\}/y;
/** A backslash before a character that would otherwise end unquoted text. */
export const ESCAPE = /\\[\\()[\]{}:=, \t]/y;
