import { Node, Project, type SourceFile, SyntaxKind, ts } from "ts-morph";
import { docComment, isIdentifier, scalarText } from "../source-text.ts";
import { HEADER } from "./header.ts";
import { HELPERS, type Helper } from "./helpers.ts";
import { schemaText } from "./schema-text.ts";
import type { Signature } from "./signature.ts";

/** One builder in a generated file. */
export interface Builder {
  name: string;
  target: string;
  /** The statement, and each argument within it, in a form that no formatter changes. */
  whole: string;
  fields: Map<string, string>;
}

/** The text of a file of builders. Those in `earlier` keep their names, which recipes import. */
export function bindingsText(signatures: readonly Signature[], earlier: readonly Builder[]): string {
  const used = new Set<Helper>();
  const taken = new Set(["z", "target", "Object", "Array", "Record", "Infinity", ...Object.keys(HELPERS)]);
  for (const { name } of earlier) taken.add(name);
  const builders = signatures.map((signature) => {
    const name = earlier.find(({ target }) => target === signature.target)?.name ?? freeName(signature.target, taken);
    taken.add(name);
    const builder = `target(${scalarText(signature.target)}, ${schemaText(signature, used)})`;
    return `${docComment(signature.doc)}export const ${name} = ${builder};`;
  });

  const file = parse("");
  file.addImportDeclaration({ moduleSpecifier: "recipe-run", namedImports: ["target", "z"] });
  const helpers = Object.entries(HELPERS).filter(([name]) => used.has(name as Helper));
  file.addStatements(["", ...helpers.map(([, text]) => text), ...builders].join("\n\n").slice(1));
  return `${HEADER}\n${file.getFullText()}`;
}

/** The builders that a generated file holds. */
export function buildersIn(text: string): Builder[] {
  return parse(text)
    .getVariableDeclarations()
    .flatMap((declaration) => {
      const call = declaration.getInitializerIfKind(SyntaxKind.CallExpression);
      const [target, schema] = call?.getExpression().getText() === "target" ? call.getArguments() : [];
      if (!Node.isStringLiteral(target)) return [];
      const properties = schema?.getFirstDescendantByKind(SyntaxKind.ObjectLiteralExpression)?.getProperties() ?? [];
      const fields = properties.filter(Node.isPropertyAssignment).map((one) => [one.getName(), essence(one)] as const);
      const whole = essence(declaration.getVariableStatementOrThrow());
      return { name: declaration.getName(), target: target.getLiteralValue(), whole, fields: new Map(fields) };
    });
}

function parse(text: string): SourceFile {
  return new Project({ useInMemoryFileSystem: true, skipLoadingLibFiles: true }).createSourceFile("bindings.ts", text);
}

/** A node's text and comments, without what formatters disagree on: layout, quotes, semicolons and last commas. */
function essence(node: Node): string {
  return node
    .getFullText()
    .replace(/[\s"';*\\]/g, "")
    .replace(/,(?=[)\]}])/g, "");
}

/** The last part of the dotted name, or as many parts as make it unique. A method keeps its class. */
function freeName(target: string, taken: Set<string>): string {
  const parts = target.replace(/[^\p{ID_Continue}.]/gu, "_").split(".");
  const least = /^\p{Lu}/u.test(parts.at(-2) ?? "") && /^\p{Ll}/u.test(parts.at(-1) ?? "") ? 2 : 1;
  for (let count = least; ; count++) {
    const name = parts.slice(-count).join("_") + "_".repeat(Math.max(0, count - parts.length));
    if (!taken.has(name) && !isReserved(name)) return isIdentifier(name) ? name : `_${name}`;
  }
}

function isReserved(name: string): boolean {
  const kind = ts.identifierToKeywordKind(ts.factory.createIdentifier(name)) ?? SyntaxKind.Unknown;
  const isKeyword = kind >= SyntaxKind.FirstReservedWord && kind <= SyntaxKind.LastFutureReservedWord;
  return isKeyword || ["await", "eval", "arguments", "undefined"].includes(name);
}
