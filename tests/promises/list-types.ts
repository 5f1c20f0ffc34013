import { dirname } from "node:path";
import { Project, ts } from "ts-morph";

const { SymbolFlags, TypeFlags } = ts;

/**
 * A line for each member and parameter of all that a declaration file exports, such as `Run.id: string`.
 * `launch(1)` is the second parameter of `launch`, and `launch()` is its result.
 * The lines follow the types' structure, so renaming or moving a type that is not exported changes none.
 */
export function listTypes(file) {
  const listedAt = new Map();
  function linesOf(path, { text, members = [] }, isOptional = false) {
    const head = isOptional ? `${path}?: ${text.replace(" | undefined", "")}` : `${path}: ${text}`;
    const shape = JSON.stringify(members);
    if (members.length > 2 && listedAt.has(shape)) return [`${head}, as in ${listedAt.get(shape)}`];
    listedAt.set(shape, path);
    return [head, ...members.flatMap(({ name, tree, isOptional }) => linesOf(path + name, tree, isOptional))];
  }
  return exportedTrees(file).flatMap(([name, tree]) => linesOf(name, tree));
}

/** A tree is `{ text, members }`: a type in a few words, and the parts that need lines of their own. */
function exportedTrees(file) {
  const project = new Project({ compilerOptions: { strict: true, target: ts.ScriptTarget.ES2023, types: [] } });
  const entry = project.addSourceFileAtPath(file).compilerNode;
  const checker = project.getTypeChecker().compilerObject;
  const exported = checker
    .getExportsOfModule(checker.getSymbolAtLocation(entry))
    // This one is all of zod.
    .filter(({ name }) => name !== "z")
    .map((alias) => {
      const symbol = alias.flags & SymbolFlags.Alias ? checker.getAliasedSymbol(alias) : alias;
      const isValue = symbol.flags & SymbolFlags.Value;
      const type = isValue ? checker.getTypeOfSymbol(symbol) : checker.getDeclaredTypeOfSymbol(symbol);
      return { name: alias.name, symbol, type, isValue };
    });
  const trees = new Map();

  function treeOf(type) {
    const symbol = type.aliasSymbol ?? type.symbol;
    const named = exported.find((each) => !each.isValue && (each.type === type || each.symbol === symbol));
    if (named) return { text: named.name };
    if (!trees.has(type)) {
      trees.set(type, { text: "itself" });
      trees.set(type, expand(type));
    }
    return trees.get(type);
  }

  function expand(type) {
    if (type.isUnion()) return unionOf(type.types);
    if (type.flags & TypeFlags.TemplateLiteral) return { text: "reference" };
    if (type.flags & (TypeFlags.Conditional | TypeFlags.IndexedAccess | TypeFlags.Substitution))
      return { text: "inferred" };
    if (!(type.flags & (TypeFlags.Object | TypeFlags.Intersection))) return { text: checker.typeToString(type) };
    if (checker.isTupleType(type)) return containerOf("tuple", type.typeArguments);
    if (isFromElsewhere(type.symbol)) return containerOf(type.symbol.name, type.typeArguments?.slice(0, 1));

    const calls = type.getCallSignatures().map(callOf);
    const entries = checker.getIndexInfosOfType(type).map((index) => ({ name: ".*", tree: treeOf(index.type) }));
    const properties = type
      .getProperties()
      .filter(({ name }) => !name.startsWith("__@"))
      .map((each) => ({
        name: `.${each.name}`,
        tree: treeOf(checker.getTypeOfSymbol(each)),
        isOptional: (each.flags & SymbolFlags.Optional) !== 0,
      }));
    return {
      text: calls.map(({ text }) => text).join(" & ") || "object",
      members: [...calls.flatMap(({ members }) => members), ...entries, ...sortedByName(properties)],
    };
  }

  const isFromElsewhere = (symbol) =>
    symbol?.flags & (SymbolFlags.Interface | SymbolFlags.Class) &&
    !symbol.declarations[0].getSourceFile().fileName.startsWith(dirname(dirname(file)));

  function containerOf(name, types = []) {
    const parts = types.map(treeOf);
    const text = parts.length > 0 ? `${name}<${parts.map(({ text }) => text).join(", ")}>` : name;
    return { text, members: parts.flatMap((part) => below("[]", part)) };
  }

  function unionOf(types) {
    const parts = types.map((type) => {
      const tag = type.getProperty("type") ?? type.getProperty("kind");
      const value = tag && checker.getTypeOfSymbol(tag).value;
      return { name: value ? `<${value}>` : "", tree: treeOf(type) };
    });
    const words = [...new Set(parts.map(({ tree }) => tree.text))];
    const isBoolean = (word) => /^(true|false)$/.test(word) && words.includes("true") && words.includes("false");
    const text = [...new Set(words.map((word) => (isBoolean(word) ? "boolean" : word)))].sort().join(" | ");
    return { text, members: sortedByName(parts).flatMap(({ name, tree }) => below(name, tree)) };
  }

  function callOf(signature) {
    // Nearly every key takes such a function, and each would repeat the whole config.
    if (signature.parameters[1]?.name === "templates") return { text: "computed", members: [] };
    const parameters = signature.parameters.map((parameter) => treeOf(checker.getTypeOfSymbol(parameter)));
    const result = treeOf(signature.getReturnType());
    const spread = signature.declaration.parameters.map(({ dotDotDotToken }) => (dotDotDotToken ? "..." : ""));
    const parts = [...parameters.map((tree, index) => ({ name: `(${index})`, tree })), { name: "()", tree: result }];
    return {
      text: `((${parameters.map(({ text }, index) => spread[index] + text).join(", ")}) => ${result.text})`,
      members: parts.filter(({ tree }) => tree.members?.length > 0),
    };
  }

  return sortedByName(exported).map(({ name, type }) => [name, expand(type)]);
}

const below = (prefix, { members = [] }) => members.map((member) => ({ ...member, name: prefix + member.name }));
const sortedByName = (items) => items.toSorted((a, b) => Number(a.name > b.name) - Number(a.name < b.name));
