import { join } from "node:path";
import { Node, Project, SyntaxKind, ts } from "ts-morph";
import { root } from "../../support/cli.ts";

/** What `recipe-run` exports, apart from zod, and the interfaces that those exports mention without exporting them. */
export function typescriptApi() {
  const project = new Project({ tsConfigFilePath: join(root, "tsconfig.json"), skipAddingFilesFromTsConfig: true });
  const index = project.addSourceFileAtPath(join(root, "src/index.ts"));
  const exported = [...index.getExportedDeclarations().values()].map(([first]) => first).filter(isOurs);
  const reached = new Set(exported);
  for (const declaration of reached) for (const type of typesNamedBy(declaration)) reached.add(type);
  const mentioned = [...reached].filter((each) => !exported.includes(each) && Node.isInterfaceDeclaration(each));
  return { exported: exported.map(describe), mentioned: mentioned.map(describe) };
}

const isOurs = (node) => !node.getSourceFile().isInNodeModules();

function typesNamedBy(declaration) {
  if (Node.isVariableDeclaration(declaration) || isInferred(declaration)) return [];
  const end = declaration.getBody?.()?.getStart() ?? declaration.getEnd();
  return declaration
    .getDescendantsOfKind(SyntaxKind.Identifier)
    .filter((name) => name.getStart() < end)
    .flatMap((name) => (name.getSymbol()?.getAliasedSymbol() ?? name.getSymbol())?.getDeclarations() ?? [])
    .filter((each) => isOurs(each) && (Node.isInterfaceDeclaration(each) || Node.isTypeAliasDeclaration(each)));
}

/** A type that zod infers says nothing by its text. */
const isInferred = (node) => Node.isTypeAliasDeclaration(node) && /\bz\.(infer|output)<typeof/.test(node.getText());

function describe(declaration) {
  const documented = Node.isVariableDeclaration(declaration) ? declaration.getVariableStatement() : declaration;
  return {
    name: declaration.getName(),
    file: declaration.getSourceFile().getFilePath().slice(root.length).replace(/^\//, ""),
    isType: Node.isInterfaceDeclaration(declaration) || Node.isTypeAliasDeclaration(declaration),
    doc: documented.getJsDocs().at(-1)?.getDescription().trim().replace(/\n/g, " ") ?? "",
    signature: isInferred(declaration) ? undefined : signatureOf(declaration),
  };
}

function signatureOf(declaration) {
  if (Node.isVariableDeclaration(declaration)) return constantSignature(declaration);
  const end = declaration.getBody?.()?.getStart() ?? declaration.getEnd();
  const text = declaration.getSourceFile().getFullText().slice(declaration.getStart(), end);
  return text
    .replace(/^export (async )?/, "")
    .trim()
    .replace(/;$/, "");
}

/** Built-in callbacks and builders are constants, so their arguments are known only to the type checker. */
function constantSignature(declaration) {
  const [name, type] = [declaration.getName(), declaration.getType()];
  const [call] = type.getCallSignatures();
  if (!call) return `const ${name} = ${type.getText()}`;
  const textOf = (each) => each.getText(undefined, ts.TypeFormatFlags.NoTruncation).replace(/ \| undefined$/, "");
  // A builder's arguments are config keys, which have a page of their own.
  if (textOf(call.getReturnType()) !== "Callback") return `function ${name}(keys?: object): Target`;
  const options = call.getParameters()[0].getTypeAtLocation(declaration).getNonNullableType();
  const fields = options.getProperties().flatMap((field) => {
    const doc = ts.displayPartsToString(field.compilerSymbol.getDocumentationComment(undefined)).replace(/\n/g, " ");
    return [
      ...(doc ? [`  /** ${doc} */`] : []),
      `  ${field.getName()}?: ${textOf(field.getTypeAtLocation(declaration))};`,
    ];
  });
  const argument = fields.length > 0 ? ["{", ...fields, "}"].join("\n") : textOf(options);
  return `function ${name}(${argument === "Record<string, never>" ? "" : `options?: ${argument}`}): Callback`;
}
