import { dirname, relative } from "node:path";
import { Project } from "ts-morph";
import { Float, isRecord, mapLeaves } from "../../config/values.ts";
import { isProgramName } from "../../recipe/load/find.ts";
import { originName } from "../../recipe/origins/call-site.ts";
import type { Definition, Source } from "../../recipe/recipe.ts";
import { definitionText } from "../program/program-recipe.ts";
import { bracketed, docComment, keyText, LINE_WIDTH, scalarText } from "../source-text.ts";
import type { Step } from "./layers.ts";

/** The source of a recipe at `file` that is `base` with these steps. */
export function variantText(definition: Definition, steps: readonly Step[], file: string): string {
  const base = definition.source as Source;
  const program = isProgramName(base.file) ? definitionText(definition) : undefined;
  const isYaml = /\.ya?ml$/.test(base.file);
  const imported = new Set(program?.imports);
  mapLeaves(steps, (leaf) => leaf instanceof Float && imported.add("float"));
  if (isYaml) imported.add("hydraRecipe");

  const source = new Project({ useInMemoryFileSystem: true, skipLoadingLibFiles: true }).createSourceFile("recipe.ts");
  if (imported.size > 0) source.addImportDeclaration({ moduleSpecifier: "recipe-run", namedImports: [...imported] });
  if (program) source.addStatements(`\nconst base = ${program.call};`);
  else if (isYaml) {
    source.addStatements(`\nconst base = hydraRecipe({ config: ${scalarText(relative(base.project, base.file))} });`);
  } else {
    const path = relative(dirname(file), base.file).replace(/^(?!\.\.\/)/, "./");
    const moduleSpecifier = base.shipped ? originName(base.file, base.project) : path;
    source.addStatements(`import base from ${scalarText(moduleSpecifier)};`);
  }
  source.addStatements(`\n${docComment(`A variant of ${base.name}.`)}export default ${callText(steps)};`);
  return source.getFullText();
}

function callText(steps: readonly Step[]): string {
  if (steps.length === 0) return "base";
  const room = LINE_WIDTH - "export default ;".length;
  const texts = steps.map((step) => valueText(step, LINE_WIDTH - 4));
  const last = steps.at(-1);
  // As formatters do it: the last object opens on the line of the call, with one section to a line.
  if (isRecord(last) && steps.slice(0, -1).every((step) => typeof step === "string")) {
    const head = `base.with(${[...texts.slice(0, -1), "{"].join(", ")}`;
    const sections = entriesText(last, LINE_WIDTH);
    if (head.length <= room) return bracketed(head, sections, "})", sections.length > 1 ? 0 : room);
  }
  return bracketed("base.with(", texts, ")", room);
}

function valueText(value: unknown, room: number): string {
  if (Array.isArray(value))
    return bracketed(
      "[",
      value.map((item) => valueText(item, room - 3)),
      "]",
      room,
    );
  return isRecord(value) ? bracketed("{", entriesText(value, room), "}", room) : scalarText(value);
}

function entriesText(record: Record<string, unknown>, room: number): string[] {
  return Object.entries(record).map(([key, value]) => `${keyText(key)}: ${valueText(value, room - key.length - 5)}`);
}
