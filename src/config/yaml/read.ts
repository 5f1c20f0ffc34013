import { readFileSync, statSync } from "node:fs";
import type * as Yaml from "yaml";
import { codeOf, messageOf, UsageError } from "../../base/errors.ts";
import { MAX_DEPTH, MAX_FILE_BYTES, MAX_VALUES, TOO_DEEP, TOO_MANY_VALUES } from "../limits.ts";
import { emptyMapping, INTEGER_KEY, keysOf, type Mapping, type Node, withIntegerKeys } from "../tree.ts";
import { isInteger, readNumber, type Scalar, toFloat } from "../values.ts";
import { readPlainScalar } from "./scalars.ts";
import { lenientLexer, parseSyntax } from "./syntax.ts";

export const YAML_EXTENSION = /\.ya?ml$/i;

const SCALAR_TAG = /^!(!(str|int|float|bool|null))?$/;
const COLLECTION_TAG = /^!(!(map|seq|omap|pairs))?$/;

/** `name` is how messages call the file. */
export function readConfigText(file: string, name: string): string {
  try {
    if (statSync(file).size > MAX_FILE_BYTES)
      throw new UsageError(`${name} is over the limit of 16 MiB for a config file.`);
    return new TextDecoder("utf-8", { fatal: true }).decode(readFileSync(file));
  } catch (error) {
    if (error instanceof UsageError) throw error;
    if (codeOf(error) === "ERR_ENCODING_INVALID_ENCODED_DATA")
      throw new UsageError(`${name} is not UTF-8. Save it as UTF-8.`);
    throw new UsageError(
      `cannot read ${name}: ${codeOf(error) === "ENOENT" ? "there is no such file" : messageOf(error)}`,
    );
  }
}

/** YAML text as a tree whose nodes know their lines. With `asTyped`, every value stays the text that was typed. */
export function parseYaml(text: string, name: string, { asTyped = false } = {}): Node {
  // Not an import, which would make every command load it; not import(), since compiling is synchronous.
  const yaml: typeof Yaml = require("yaml");
  if (text.length > 2 * MAX_VALUES && hasTooManyValues(yaml, text))
    throw new UsageError(`${name}: ${TOO_MANY_VALUES}.`);
  const document = parseSyntax(yaml, text.replace(/\r\n?/g, "\n"), name);

  /** An anchor is undefined until its node ends. */
  const anchors = new Map<string, { node: Node; size: number } | undefined>();
  let values = 0;

  function read(item: unknown, from: string, depth: number): Node {
    if (depth > MAX_DEPTH) throw new UsageError(`${from}: ${TOO_DEEP}.`);
    if (values > MAX_VALUES) throw new UsageError(`${from}: ${TOO_MANY_VALUES}.`);
    if (yaml.isAlias(item)) {
      const anchor = anchors.get(item.source);
      const cause = anchors.has(item.source) ? "is inside its own anchor, which is a cycle" : "has no anchor before it";
      if (!anchor) throw new UsageError(`${from}: the alias *${item.source} ${cause}.`);
      values += anchor.size;
      if (values > MAX_VALUES) throw new UsageError(`${from}: ${TOO_MANY_VALUES}.`);
      return anchor.node;
    }
    if (!yaml.isNode(item)) return { kind: "leaf", value: null, from };
    const before = values++;
    if (item.anchor) anchors.set(item.anchor, undefined);
    const tag = item.tag?.replace("tag:yaml.org,2002:", "!!");
    if (tag && !(yaml.isScalar(item) ? SCALAR_TAG : COLLECTION_TAG).test(tag)) {
      throw new UsageError(`${from}: the tag ${tag} is not supported. Write the value without it.`);
    }
    let node: Node;
    if (yaml.isMap(item)) node = readMapping(item, from, depth);
    else if (yaml.isSeq(item)) {
      const items = item.items.map((child) => read(child, lineOf(child) ?? from, depth + 1));
      node = { kind: "list", items: tag === "!!omap" || tag === "!!pairs" ? items.map(asPair) : items, from };
    } else node = { kind: "leaf", value: readScalar(item as Yaml.Scalar, asTyped ? "!!str" : tag, from), from };
    if (item.anchor) anchors.set(item.anchor, { node, size: values - before });
    return node;
  }

  function readMapping(map: Yaml.YAMLMap, start: string, depth: number): Mapping {
    const integerKeys: string[] = [];
    const merged = new Map<string, Node>();
    const own = new Map<string, Node>();
    const lines = new Map<string, string>();
    for (const { key, value } of map.items) {
      const from = lineOf(key) ?? start;
      const { text, isPlain } = readKey(key, from, depth);
      const node = read(value, from, depth + 1);
      if (text === "<<" && isPlain) {
        for (const source of node.kind === "list" ? node.items.toReversed() : [node]) {
          if (source.kind !== "mapping") throw new UsageError(`${from}: << merges only mappings.`);
          for (const entry of source.entries) merged.set(...entry);
          integerKeys.push(...(source.integerKeys ?? []));
        }
        continue;
      }
      if (own.has(text)) throw new UsageError(`${from}: duplicate key ${text}, already given at ${lines.get(text)}.`);
      if (isPlain && INTEGER_KEY.test(text)) integerKeys.push(text);
      own.set(text, node);
      lines.set(text, from);
    }
    const entries = merged.size > 0 ? new Map([...merged, ...own]) : own;
    return withIntegerKeys({ kind: "mapping", entries, from: start }, integerKeys);
  }

  /** A key is plain if neither quotes nor a tag make it text. */
  function readKey(key: unknown, from: string, depth: number): { text: string; isPlain: boolean } {
    if (yaml.isScalar(key)) {
      if (key.anchor) read(key, from, depth);
      const isPlain = key.tag ? /:(int|merge)$/.test(key.tag) : key.type === "PLAIN";
      return { text: String(key.value ?? ""), isPlain };
    }
    const node = yaml.isAlias(key) ? read(key, from, depth) : undefined;
    if (node?.kind === "leaf") return { text: String(node.value), isPlain: isInteger(node.value) };
    throw new UsageError(`${from}: a key must be plain text. Does a value that starts with { need quotes?`);
  }

  function lineOf(item: unknown): string | undefined {
    return yaml.isNode(item) ? `${name}:${document.lineOf(item.range?.[0])}` : undefined;
  }

  const root = read(document.contents, lineOf(document.contents) ?? `${name}:1`, 0);
  return root.kind === "leaf" && root.value === null ? emptyMapping(root.from) : root;
}

/** An item of an `!!omap`, which OmegaConf holds as the list `[key, value]`. */
function asPair(item: Node): Node {
  const { from } = item;
  if (item.kind !== "mapping" || item.entries.size !== 1) {
    throw new UsageError(`${from}: each item of an !!omap or of !!pairs must be one "key: value".`);
  }
  return {
    kind: "list",
    items: [{ kind: "leaf", value: keysOf(item)[0] as Scalar, from }, ...item.entries.values()],
    from,
  };
}

/** Counts the scalars that are not keys, in a small part of the time that parsing so many would take. */
function hasTooManyValues(yaml: typeof Yaml, text: string): boolean {
  const { CST } = yaml;
  let values = 0;
  for (const token of lenientLexer(yaml).lex(text)) {
    if (token === ":") values--;
    else if ((token === CST.SCALAR || token[0] === '"' || token[0] === "'") && ++values > MAX_VALUES + 1) return true;
  }
  return false;
}

function readScalar(item: Yaml.Scalar, tag: string | undefined, from: string): Scalar {
  const text = item.source ?? String(item.value ?? "");
  if (tag === "!!str" || (!tag && item.type !== "PLAIN")) return text;
  try {
    const value = readPlainScalar(text);
    const number = typeof value === "string" ? readNumber(value) : value;
    if (tag === "!!float" && number !== undefined && number !== null) return toFloat(Number(number));
    const fits = { "!!float": false, "!!int": isInteger(value), "!!bool": typeof value === "boolean" }[tag ?? ""];
    if (fits === false) throw new UsageError(`${JSON.stringify(text)} is not a ${tag}`);
    return tag === "!!null" ? null : value;
  } catch (error) {
    throw new UsageError(`${from}: ${messageOf(error)}.`);
  }
}
