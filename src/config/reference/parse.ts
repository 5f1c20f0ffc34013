import { CLOSE_BRACE, CLOSE_LIST, ESCAPE, Scanner } from "../scanner.ts";

/** Text as OmegaConf reads it: literal pieces, and what stands in `${...}`. */
export type Template = (string | Interpolation)[];

export type Interpolation =
  /** `dots` counts the leading dots of a relative reference. */
  | { kind: "key"; source: string; dots: number; keys: Template }
  | { kind: "call"; source: string; name: Template; args: Argument[] };

export type Argument =
  | { kind: "bare" | "quoted"; parts: Template }
  | { kind: "list"; items: Argument[] }
  | { kind: "dict"; entries: [Argument, Argument][] };

export function parseTemplate(text: string): Template {
  return readText(new Scanner(text), /\\+|[^\\$]+|\$/y);
}

/** One value in the grammar of resolvers' arguments, as `oc.decode` reads it. */
export function parseArgument(text: string): Argument {
  const scanner = new Scanner(text);
  scanner.take(/[ \t]*/y);
  const argument = readArgument(scanner);
  scanner.expect(/[ \t]*$/y, "the end of the value");
  return argument;
}

const QUOTED = {
  "'": { ordinary: /\\+|[^\\$']+|\$/y, beforeQuote: /\\+(?=')/y, quote: /'/y },
  '"': { ordinary: /\\+|[^\\$"]+|\$/y, beforeQuote: /\\+(?=")/y, quote: /"/y },
};

/** Backslashes escape only before `${` or the quote: they are halved, and an odd one makes what follows literal. */
function readText(scanner: Scanner, ordinary: RegExp, beforeQuote?: RegExp): Template {
  const parts: Template = [];
  for (;;) {
    const slashes = scanner.take(/\\+(?=\$\{)/y) ?? (beforeQuote && scanner.take(beforeQuote));
    const piece = slashes
      ? slashes.slice(0, slashes.length >> 1) + (slashes.length % 2 ? scanner.take(/\$\{|['"]/y) : "")
      : (readInterpolation(scanner) ?? scanner.take(ordinary));
    if (piece === undefined) return parts;
    append(parts, piece);
  }
}

function append(parts: Template, piece: Template[number]): void {
  const last = parts.at(-1);
  if (typeof piece === "string" && typeof last === "string") parts[parts.length - 1] = last + piece;
  else parts.push(piece);
}

function readInterpolation(scanner: Scanner): Interpolation | undefined {
  const start = scanner.at;
  if (!scanner.take(/\$\{[ \t]*/y)) return undefined;
  return scanner.nested(() => {
    const readKey = () => readInterpolation(scanner) ?? scanner.expect(/[^\\{}()[\]:. \t'"]+/y, "a key");
    const dots = scanner.take(/\.*/y)?.length ?? 0;
    const keys: Template = [];
    do {
      const bracketed = scanner.take(/\[/y);
      keys.push(readKey());
      if (bracketed) scanner.expect(/\]/y, "]");
    } while (scanner.take(/\./y) || scanner.sees(/\[/y));

    if (dots === 0 && scanner.take(/[ \t]*:[ \t]*/y)) {
      const args = scanner.sequence(CLOSE_BRACE, "}", () => readArgument(scanner));
      return { kind: "call", source: scanner.text.slice(start, scanner.at), name: keys, args };
    }
    scanner.expect(CLOSE_BRACE, "}");
    return { kind: "key", source: scanner.text.slice(start, scanner.at), dots, keys };
  });
}

function readArgument(scanner: Scanner): Argument {
  if (scanner.take(/\[[ \t]*/y)) {
    return { kind: "list", items: scanner.sequence(CLOSE_LIST, "]", () => readArgument(scanner)) };
  }
  if (scanner.take(/\{[ \t]*/y)) {
    const entries = scanner.sequence(CLOSE_BRACE, "}", (): [Argument, Argument] => {
      const key = readBare(scanner, /[^\\$,[\]{}'": \t]+|[\\$]/y);
      scanner.expect(/[ \t]*:[ \t]*/y, "a colon");
      return [key, readArgument(scanner)];
    });
    return { kind: "dict", entries };
  }
  const opener = scanner.take(/['"]/y) as keyof typeof QUOTED | undefined;
  if (!opener) return readBare(scanner, /[^\\$,[\]{}'" \t]+|[\\$]/y);
  const parts = readText(scanner, QUOTED[opener].ordinary, QUOTED[opener].beforeQuote);
  scanner.expect(QUOTED[opener].quote, "a closing quote");
  return { kind: "quoted", parts };
}

function readBare(scanner: Scanner, ordinary: RegExp): Argument {
  const parts: Template = [];
  for (let blank: string | undefined; ; blank = scanner.take(/[ \t]+/y)) {
    const piece = scanner.take(ESCAPE)?.slice(1) ?? readInterpolation(scanner) ?? scanner.take(ordinary);
    if (piece === undefined) return { kind: "bare", parts };
    if (blank) append(parts, blank);
    append(parts, piece);
  }
}
