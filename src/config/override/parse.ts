import { UsageError } from "../../base/errors.ts";
import { MAX_DEPTH, TOO_DEEP } from "../limits.ts";
import { type Path, splitPath } from "../paths.ts";
import { CLOSE_BRACE, CLOSE_LIST, ESCAPE, Scanner } from "../scanner.ts";
import { readScalar } from "../values.ts";
import { type Argument, callFunction } from "./functions.ts";
import { isSweep, type Sweep, type Written, type WrittenScalar, writtenDict, writtenList } from "./written.ts";

export interface Override {
  text: string;
  action: "set" | "add" | "force" | "delete";
  /** A dotted path or a group, as typed. */
  key: string;
  path: Path;
  /** What follows `@` in `group@package`. */
  package: string | undefined;
  /** The text before the `=`. */
  head: string;
  value: Written | Sweep | undefined;
}

const ACTIONS = { "": "set", "+": "add", "++": "force", "~": "delete" } as const;
const NAME = String.raw`[\p{L}\p{N}_$][\p{L}\p{M}\p{N}_$-]*`;
const KEY = new RegExp(String.raw`${NAME}(?:[./]${NAME}|\.-\d+|\[-?\d+\])*`, "uy");
const QUOTING = `To pass it as text, put it in quotes that the shell keeps: "key='some, text'"`;

/** Reads Hydra's override grammar. Unlike Hydra, it needs no quotes around `=`, `~`, `#` or non-ASCII text. */
export function parseOverride(text: string): Override {
  const scanner = new Scanner(text);
  const action = ACTIONS[scanner.take(/\+\+|\+|~|/y) as keyof typeof ACTIONS];
  const key = scanner.take(KEY);
  if (text.startsWith("=")) throw new UsageError("an override is one word, with no spaces around =, as in key=value.");
  if (key === undefined) throw new UsageError("an override starts with a key: key=value, +key=value or ~key.");
  const destination = scanner.take(/@/y) && (scanner.take(KEY) ?? "");
  const override = { text, action, key, path: splitPath(key), package: destination, head: text.slice(0, scanner.at) };
  if (override.path.length > MAX_DEPTH) throw new UsageError(`${TOO_DEEP}.`);
  if (scanner.done && action === "delete") return { ...override, value: undefined };
  if (scanner.done) throw new UsageError(`it needs a value, as in ${text}=VALUE.`);
  scanner.expect(/=[ \t]*/y, `= after ${key},`);
  return { ...override, value: readValue(scanner) };
}

function readValue(scanner: Scanner): Written | Sweep {
  if (scanner.done) return { kind: "scalar", value: "", source: "" };
  try {
    const elements = [readElement(scanner)];
    while (scanner.take(/[ \t]*,[ \t]*/y)) elements.push(readElement(scanner));
    scanner.expect(/[ \t]*$/y, "the end of the value");
    return elements.length > 1 ? { kind: "sweep", options: elements.map(single) } : (elements[0] as Written | Sweep);
  } catch (error) {
    if (!(error instanceof UsageError) || !error.message.startsWith("expected")) throw error;
    throw new UsageError(`${error.message}. ${QUOTING}`);
  }
}

function readElement(scanner: Scanner): Written | Sweep {
  if (scanner.take(/\[[ \t]*/y))
    return writtenList(scanner.sequence(CLOSE_LIST, "]", () => single(readElement(scanner))));
  if (scanner.take(/\{[ \t]*/y)) return readDict(scanner);
  if (scanner.sees(/['"]/y)) return readQuoted(scanner);
  const name = scanner.take(/[A-Za-z_][\w-]*(?=[ \t]*\()/y);
  if (name === undefined) return readBare(scanner, /[^\\$,()[\]{}'": \t]+|:[ \t]*|[\\$]/y);
  scanner.take(/[ \t]*\([ \t]*/y);
  const args = scanner.sequence(/[ \t]*\)/y, ")", (): Argument => {
    const keyword = scanner.take(/[A-Za-z_][\w-]*[ \t]*=[ \t]*/y)?.replace(/[ \t=]+$/, "");
    return { keyword, value: readElement(scanner) };
  });
  return callFunction(name, args);
}

function readDict(scanner: Scanner): Written {
  const entries = new Map<string, Written>();
  scanner.sequence(CLOSE_BRACE, "}", () => {
    const name = scanner.sees(/['"]/y) ? readQuoted(scanner) : readBare(scanner, /[^\\$,()[\]{}'": \t]+|[\\$]/y);
    const key = name.bare ?? String(name.value);
    if (entries.has(key)) throw new UsageError(`the key ${key} is given twice`);
    scanner.expect(/[ \t]*:[ \t]*/y, "a colon");
    entries.set(key, single(readElement(scanner)));
  });
  return writtenDict(entries);
}

function readQuoted(scanner: Scanner): WrittenScalar {
  const source = scanner.take(/'[^'\\]*(?:\\.[^'\\]*)*'|"[^"\\]*(?:\\.[^"\\]*)*"/sy);
  if (source === undefined) throw new UsageError(`the quote at character ${scanner.at + 1} is never closed`);
  // Backslashes escape only before the quote, the closing one included.
  const value = source.slice(1).replace(/\\+(['"]?)/g, (run, quote) => {
    return quote === source[0] ? "\\".repeat((run.length - 1) >> 1) + quote : run;
  });
  return { kind: "scalar", value: value.slice(0, -1), source };
}

function readBare(scanner: Scanner, ordinary: RegExp): WrittenScalar {
  const start = scanner.at;
  let text = "";
  let end = start;
  for (let blank = ""; ; blank = scanner.take(/[ \t]+/y) ?? "") {
    const piece = scanner.take(ESCAPE)?.slice(1) ?? takeReference(scanner) ?? scanner.take(ordinary);
    if (piece === undefined) break;
    text += blank + piece;
    end = scanner.at;
  }
  if (end === start) scanner.fail("a value");
  scanner.at = end;
  const source = scanner.text.slice(start, end);
  return { kind: "scalar", value: source === text ? readScalar(text) : text, bare: text, source };
}

/** A whole `${...}`, which is read only when references resolve. */
function takeReference(scanner: Scanner): string | undefined {
  const start = scanner.at;
  if (!scanner.take(/\$\{/y)) return undefined;
  for (let open = 1; open > 0; ) {
    scanner.take(/[^{}]*/y);
    open += scanner.expect(/[{}]/y, "} to close the ${") === "{" ? 1 : -1;
  }
  return scanner.text.slice(start, scanner.at);
}

function single(element: Written | Sweep): Written {
  if (isSweep(element)) throw new UsageError("a sweep cannot be part of a list, a mapping or another sweep");
  return element;
}
