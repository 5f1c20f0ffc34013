import { dirname, join, resolve } from "node:path";
import { kindOf } from "../../config/hydra/files.ts";
import type { Program } from "./program.ts";
import { itemsAt, readPython, type Statement, statementsOf, stringIn } from "./python-text.ts";

/** Where a program says that its config is. Null means that it has none, and undefined that only Python can tell. */
export interface EntryPoint {
  folder?: string | null | undefined;
  name?: string | null | undefined;
  /** Whether it hands Hydra a dataclass, as NeMo's `schema=` does. */
  hasSchema?: boolean;
}

type Expression = readonly string[];
type Constants = ReadonlyMap<string, Expression>;

interface Call {
  /** Whether it is Hydra's or hydra-zen's own, whose defaults are known. */
  isHydras: boolean;
  /** Undefined if some are hidden behind `**`. */
  args: Map<string, Expression> | undefined;
  /** The function that it decorates. */
  task: string | undefined;
}

/** What `@hydra.main`, a wrapper of it or hydra-zen's `hydra_main` says in the program's own text. */
export function entryPointOf({ file, project }: Program): EntryPoint | undefined {
  if (file === undefined) return undefined;
  const statements = statementsOf(readPython(file));
  const constants = constantsIn(statements);
  const calls = entryCalls(statements, constants);
  const isCalled = ({ task }: Call) =>
    statements.some(({ tokens }) => tokens.some((token, at) => token === task && tokens[at - 1] !== "def"));
  const [call, other] = calls.length > 1 ? calls.filter(isCalled) : calls;
  if (!call?.args || other) return calls.length > 0 ? {} : undefined;

  const { args, isHydras } = call;
  const given = (key: string) => args.get(key) && followed(args.get(key) as Expression, constants);
  const [path, name, base] = [given("config_path"), given("config_name"), given("version_base")];
  const looksBeside = !isHydras || base === undefined || literalOf(base) === "1.1";
  const folder = path ? folderOf(path, constants, dirname(file), project) : looksBeside ? dirname(file) : null;
  return { folder, name: name ? literalOf(name) : isHydras ? null : undefined, hasSchema: args.has("schema") };
}

/** The statements without the body of the function that Hydra calls, which runs only once the config is made. */
export function beforeComposition(statements: readonly Statement[]): Statement[] {
  const tasks = entryCalls(statements, new Map()).map(({ task }) => task);
  let skippedBelow = Number.POSITIVE_INFINITY;
  return statements.filter(({ indent, tokens }) => {
    if (indent > skippedBelow) return false;
    skippedBelow = tokens[0] === "def" && tasks.includes(tokens[1]) ? indent : Number.POSITIVE_INFINITY;
    return true;
  });
}

function entryCalls(statements: readonly Statement[], constants: Constants): Call[] {
  const own = ["hydra.main", ...statements.flatMap(({ tokens }) => namesOfHydraMain(tokens.join(" ")))];
  return statements.flatMap(({ tokens }, line) =>
    tokens.flatMap((callee, at) => {
      if (tokens[at + 1] !== "(" || tokens[at - 1] === "def" || !/\p{ID_Continue}$/u.test(callee)) return [];
      const isHydras = own.includes(callee) || callee.endsWith(".hydra_main");
      const isDecorator = at === 1 && tokens[0] === "@";
      const soundsLikeIt = /hydra[^.]*$/i.test(callee);
      if (!isHydras && !isDecorator) return [];
      const args = argumentsOf(itemsAt(tokens, at + 1), constants, isHydras || soundsLikeIt);
      if (!isHydras && !soundsLikeIt && !args?.has("config_path") && !args?.has("config_name")) return [];
      const task = isDecorator ? statements.slice(line).find((next) => next.tokens[0] === "def")?.tokens[1] : undefined;
      return { isHydras, args, task };
    }),
  );
}

function namesOfHydraMain(statement: string): string[] {
  const alias = /^import hydra as (\S+)$/.exec(statement)?.[1];
  const imported = /^from hydra import .*?\bmain\b(?: as (\S+))?/.exec(statement);
  return alias ? [`${alias}.main`] : imported ? [imported[1] ?? "main"] : [];
}

const POSITIONS = ["config_path", "config_name", "version_base"];

function argumentsOf(items: Expression[], constants: Constants, byPosition: boolean): Call["args"] {
  const args = new Map<string, Expression>();
  for (const [position, item] of items.entries()) {
    const [first = "", second] = item;
    if (first === "**") {
      const spread = followed(item.slice(1), constants);
      const open = spread[0] === "{" ? 0 : spread[0] === "dict" ? 1 : undefined;
      const inner = open === undefined ? undefined : argumentsOf(itemsAt(spread, open), new Map(), false);
      if (!inner) return undefined;
      for (const [key, value] of inner) args.set(key, value);
    } else if (second === "=" || second === ":") args.set(stringIn(first) ?? first, item.slice(2));
    else if (byPosition) args.set(POSITIONS[position] ?? "", item);
  }
  return args;
}

/** The names that the file assigns exactly once. */
function constantsIn(statements: readonly Statement[]): Constants {
  const assigned = statements.flatMap(({ tokens }) =>
    /^[=:]$/.test(tokens[1] ?? "") && tokens.includes("=")
      ? [[tokens[0] as string, tokens.slice(tokens.indexOf("=") + 1)] as const]
      : [],
  );
  return new Map(assigned.filter(([name]) => assigned.filter(([other]) => other === name).length === 1));
}

function followed(expression: Expression, constants: Constants): Expression {
  return (expression.length === 1 && constants.get(expression[0] as string)) || expression;
}

function literalOf([token, ...rest]: Expression): string | null | undefined {
  if (rest.length > 0 || /^\w?f.*\{/i.test(token ?? "")) return undefined;
  return token === "None" ? null : stringIn(token);
}

function folderOf(path: Expression, constants: Constants, start: string, project: string): EntryPoint["folder"] {
  const literal = literalOf(path);
  if (literal === null) return null;
  if (literal !== undefined && !literal.startsWith("pkg://")) return resolve(start, literal);
  // A path such as `str(ROOT / "configs")` is taken to end in its texts, if only one folder of the project does.
  const texts = literal ? [literal.slice("pkg://".length).replaceAll(".", "/")] : textsIn(path, constants);
  const starts = [start, join(project, "src")];
  for (let above = start; above !== project && dirname(above) !== above; above = dirname(above)) {
    starts.push(dirname(above));
  }
  const found = new Set(starts.map((one) => join(one, ...texts)).filter((folder) => kindOf(folder) === "folder"));
  return texts.length > 0 && found.size === 1 ? [...found][0] : undefined;
}

/** The names of folders in an expression, or if it has none, in the constants that it uses. */
function textsIn(expression: Expression, constants: Constants): string[] {
  const own = expression.flatMap(
    (token) =>
      stringIn(token)
        ?.replace(/\{.*?\}/g, "")
        .split("/") ?? [],
  );
  const names = own.filter((name) => !/^\.{0,2}$/.test(name));
  if (names.length > 0) return names;
  const named = expression.flatMap((token) => constants.get(token.split(".")[0] as string) ?? []);
  return named.length > 0 ? textsIn(named, new Map()) : [];
}
