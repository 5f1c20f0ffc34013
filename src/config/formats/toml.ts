import { type AST, ParseError, parseTOML } from "toml-eslint-parser";
import { UsageError } from "../../base/errors.ts";
import { MAX_DEPTH, MAX_VALUES, TOO_DEEP, TOO_MANY_VALUES } from "../limits.ts";
import { childOf, emptyMapping, type List, type Mapping, type Node } from "../tree.ts";
import { type Scalar, toFloat, toInteger } from "../values.ts";

/** A key, or a position in an array of tables. */
type Key = string | number;

/** TOML as a tree whose nodes know their lines. Dates and times stay the text that was written. */
export function parseToml(text: string, name: string): Mapping {
  const placeOf = (item: AST.TOMLNode): string => `${name}:${item.loc.start.line}`;
  let values = 0;

  function read(item: AST.TOMLContentNode, depth: number): Node {
    const from = placeOf(item);
    if (depth > MAX_DEPTH) throw new UsageError(`${from}: ${TOO_DEEP}.`);
    if (++values > MAX_VALUES) throw new UsageError(`${from}: ${TOO_MANY_VALUES}.`);
    if (item.type === "TOMLValue") return { kind: "leaf", value: scalarOf(item), from };
    if (item.type === "TOMLArray")
      return { kind: "list", items: item.elements.map((one) => read(one, depth + 1)), from };
    const table = emptyMapping(from);
    for (const pair of item.body) addPair(table, pair, depth);
    return table;
  }

  function addPair(table: Node, pair: AST.TOMLKeyValue, depth: number): void {
    const keys = pair.key.keys.map((key) => (key.type === "TOMLBare" ? key.name : key.value));
    const value = read(pair.value, depth + keys.length);
    add(tableAt(table, keys.slice(0, -1), placeOf(pair)), keys.at(-1) as string, value);
  }

  const root = emptyMapping(`${name}:1`);
  for (const item of parse(text, name).body[0].body) {
    if (item.type === "TOMLKeyValue") addPair(root, item, 0);
    else {
      const table = tableAt(root, item.resolvedKey, placeOf(item));
      for (const pair of item.body) addPair(table, pair, item.resolvedKey.length);
    }
  }
  return root;
}

function parse(text: string, name: string): AST.TOMLProgram {
  try {
    return parseTOML(text.replace(/\r\n?/g, "\n"));
  } catch (error) {
    if (error instanceof RangeError) throw new UsageError(`${name}: ${TOO_DEEP}.`);
    if (!(error instanceof ParseError)) throw error;
    throw new UsageError(`${name}:${error.lineNumber}: ${error.message} at column ${error.column + 1}.`);
  }
}

function scalarOf(item: AST.TOMLValue): Scalar {
  if (item.kind === "integer") return toInteger(item.bigint);
  if (item.kind === "float") return toFloat(item.value);
  return item.kind === "string" || item.kind === "boolean" ? item.value : item.datetime;
}

/** The table at a path, made if it is new. The parser has already refused keys that clash. */
function tableAt(start: Node, keys: readonly Key[], from: string): Node {
  if (keys.length > MAX_DEPTH) throw new UsageError(`${from}: ${TOO_DEEP}.`);
  return keys.reduce<Node>((parent, key, index) => {
    const isArray = typeof keys[index + 1] === "number";
    return (
      childOf(parent, String(key)) ?? add(parent, key, isArray ? { kind: "list", items: [], from } : emptyMapping(from))
    );
  }, start);
}

/** TOML adds to a table from several places, so nodes grow until the file has been read. */
function add(parent: Node, key: Key, child: Node): Node {
  if (parent.kind === "mapping") (parent.entries as Map<string, Node>).set(String(key), child);
  else ((parent as List).items as Node[]).push(child);
  return child;
}
