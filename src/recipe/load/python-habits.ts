// Most people who write a recipe know Python better than TypeScript, and make the same few slips.
import type { PartialMessage } from "esbuild";
import type { ts as TypeScript } from "ts-morph";

const CONSTANTS: Record<string, string> = { True: "true", False: "false", None: "null" };

/** Adds the way out to an error of the parser or of JavaScript, if `line` shows a habit from Python or lacks a comma. */
export function withAdvice(error: string, line: string): string {
  const advice = adviceOn(error, line);
  return advice ? `${error}. ${advice}` : error;
}

function adviceOn(error: string, line: string): string | undefined {
  const [, constant] = /^ReferenceError: (True|False|None) is not defined$/.exec(error) ?? [];
  if (constant) return `In TypeScript, write ${CONSTANTS[constant]}.`;
  if (!/^(Syntax error|Unexpected|Expected)/.test(error)) return undefined;
  if (/^Syntax error|"#/.test(error) && line.includes("#")) return "In TypeScript, a comment starts with //.";
  if (/^from \S+ import /.test(line)) return 'In TypeScript, write import { name } from "package".';
  if (error === 'Unexpected "="') return "Between braces, write key: value in place of key=value.";
  if (/^Expected "[}\]]" but found (?!end of file)/.test(error)) return "Is a comma missing before it?";
  return undefined;
}

/** Parentheses with a comma in them, which are no call and no arrow function's parameters. Strings and comments match too. */
const MAYBE_TUPLE = /[:=,[]\s*\([^()]*,[^()]*\)(?!\s*(=>|:))/;

/** `(0.9, 0.99)` is valid TypeScript and means 0.99, so it would silently give a run the wrong value. */
export async function tupleErrors(file: string, text: string): Promise<PartialMessage[]> {
  if (!MAYBE_TUPLE.test(text)) return [];
  // The parser takes longer to load than all the rest of a command.
  const { ts } = await import("ts-morph");
  const source = ts.createSourceFile(file, text, ts.ScriptTarget.Latest, true);
  const isComma = (node: TypeScript.Node): node is TypeScript.BinaryExpression =>
    ts.isBinaryExpression(node) && node.operatorToken.kind === ts.SyntaxKind.CommaToken;
  // Code that uses the comma on purpose has a call or an assignment before it.
  const isPlainValue = (node: TypeScript.Node): boolean =>
    isComma(node)
      ? isPlainValue(node.left) && isPlainValue(node.right)
      : ts.isStringLiteralLike(node) || /^-?[\w.]+(e-\d+)?$/.test(node.getText());
  const isTuple = (node: TypeScript.Node): boolean =>
    ts.isParenthesizedExpression(node) &&
    isComma(node.expression) &&
    !(ts.isCallExpression(node.parent) && node.parent.expression === node) &&
    isPlainValue(node.expression.left);

  const errors: PartialMessage[] = [];
  function visit(node: TypeScript.Node): void {
    if (!isTuple(node)) return void ts.forEachChild(node, visit);
    const { line, character } = source.getLineAndCharacterOfPosition(node.getStart());
    const list = `[${node.getText().slice(1, -1).replace(/\s+/g, " ").trim()}]`;
    errors.push({
      text: `TypeScript has no tuples, and would keep only the last of these values. Write a list: ${list}`,
      location: { file, line: line + 1, column: character, lineText: text.split(/\r?\n/)[line] },
    });
  }
  visit(source);
  return errors;
}
