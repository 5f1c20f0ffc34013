import { existsSync } from "node:fs";
import { dirname, join, relative, resolve } from "node:path";
import { Project, ts } from "ts-morph";
import { EnvironmentError } from "../base/errors.ts";
import { libraryTypes, typeOptions } from "./type-options.ts";

export interface TypeProblem {
  /** Relative to the project. */
  file: string;
  line: number;
  message: string;
}

/** TypeScript's checker for a project's recipes. It needs neither a tsconfig.json nor node_modules there. */
export class TypeChecker {
  private readonly project: Project;

  /** Node's own types are slow to load, and a file that does not use them needs none. */
  constructor(
    private readonly dir: string,
    { nodeTypes = true } = {},
  ) {
    if (!existsSync(libraryTypes())) {
      throw new EnvironmentError(`${libraryTypes()} is missing. In a checkout of recipe, run: npm run prepare`);
    }
    const { options } = ts.convertCompilerOptionsFromJson({ ...typeOptions(), ...(!nodeTypes && { types: [] }) }, dir);
    this.project = new Project({ compilerOptions: { ...options, paths: { ...aliasesOf(dir), ...options.paths } } });
  }

  /** The problems of these files, and of those that they import. */
  checkFiles(files: readonly string[]): TypeProblem[] {
    for (const file of files) this.project.addSourceFileAtPath(file);
    const program = this.project.getProgram().compilerObject;
    const own = program.getSourceFiles().filter((one) => !one.isDeclarationFile || files.includes(one.fileName));
    return own.filter(({ fileName }) => !fileName.includes("/node_modules/")).flatMap((one) => this.problemsOf(one));
  }

  /** The problems that `text` would have as the content of `file`. */
  checkText(file: string, text: string): TypeProblem[] {
    return this.problemsOf(this.project.createSourceFile(file, text, { overwrite: true }).compilerNode);
  }

  private problemsOf(source: ts.SourceFile): TypeProblem[] {
    const program = this.project.getProgram().compilerObject;
    const syntax = program.getSyntacticDiagnostics(source);
    // After a syntax error, the other complaints are about the parser's guesses.
    const found = syntax.length > 0 ? syntax.slice(0, 1) : program.getSemanticDiagnostics(source);
    return found.map(({ start = 0, messageText }) => ({
      file: relative(this.dir, source.fileName),
      line: source.getLineAndCharacterOfPosition(start).line + 1,
      message: shortened(ts.flattenDiagnosticMessageText(messageText, "\n")),
    }));
  }
}

/** The `paths` of the project's own tsconfig.json, which the loader honours too. */
function aliasesOf(dir: string): Record<string, string[]> {
  const file = [join(dir, "recipes/tsconfig.json"), join(dir, "tsconfig.json")].find((path) => existsSync(path));
  if (!file) return {};
  const { config } = ts.readConfigFile(file, ts.sys.readFile);
  const { options } = ts.parseJsonConfigFileContent(config, { ...ts.sys, readDirectory: () => [] }, dirname(file));
  const base = String(options.baseUrl ?? options.pathsBasePath);
  const aliases = Object.entries(options.paths ?? {});
  return Object.fromEntries(aliases.map(([name, paths]) => [name, paths.map((path) => resolve(base, path))]));
}

/** The types of configs run to hundreds of characters, which would bury the words around them. */
function shortened(message: string): string {
  const lines = message.replace(/(?<=[Tt]ype )'(.*?)'(?=[ .,:]|$)/gm, (all, type: string) =>
    type.length > 80 ? `'${type.slice(0, 60)}...'` : all,
  );
  const [first, ...details] = lines.split("\n");
  return [first, ...details.slice(-1).map((line) => line.trim())].join("\n");
}
