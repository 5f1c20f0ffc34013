import { type Command, Option } from "commander";
import type { Impact } from "../../../schemas/plan.ts";
import { stringifyJson } from "../../config/json.ts";
import { oneLine } from "../../diff/describe.ts";
import { markdownOf } from "../../diff/markdown.ts";
import { checkpointsLoad, type RecipeDiff, type Report } from "../../diff/report.ts";
import { type ChangeRow, type Consequences, consequenceGrid, type Shared, summarize } from "../../diff/summary.ts";
import { nameOf } from "../../diff/variants.ts";
import { table } from "./table.ts";
import { dialog, print, style } from "./terminal.ts";

export interface FormatFlags {
  format: "text" | "markdown" | "json";
}

export function withFormatOptions(command: Command): Command {
  return command
    .addOption(
      new Option("--format <format>", "the format of the output").choices(["text", "markdown", "json"]).default("text"),
    )
    .addOption(new Option("--json", "the same as --format json").implies({ format: "json" }));
}

export function printReport(report: Report, { format }: FormatFlags): void {
  const stages = report.repeated.length > 0 && { stages_to_run: report.repeated };
  if (format === "json") print(stringifyJson({ recipes: report.recipes.map(jsonOf), ...stages }, 2));
  else print(format === "markdown" ? markdownOf(report) : textOf(report));
  const names = report.stillBroken.map(nameOf).map(oneLine);
  if (names.length > 0) dialog.notice(`note: not compared, since they compile on neither side: ${names.join(", ")}`);
}

function jsonOf(diff: RecipeDiff): unknown {
  const changes = diff.changes.map(({ path, exact: { before, after }, impact, from }) => ({
    path,
    kind: before === undefined ? "added" : after === undefined ? "removed" : "changed",
    before: before ?? null,
    after: after ?? null,
    impact,
    from: from ?? null,
  }));
  const { status, derived, error } = diff;
  return { name: nameOf(diff), status, changes, derived, checkpoints_load: checkpointsLoad(diff), error };
}

function textOf(report: Report): string {
  const { broken, fixed, added, removed, changes, consequences, tally } = summarize(report);
  const stages = report.repeated.map(({ pipeline, stage, reason }) => [`${pipeline}.${stage}`, reason].map(oneLine));
  const repeated = stages.length > 0 ? [`stages that would run again:\n${table(stages, "  ")}`] : [];
  if (report.recipes.length === 0) return [tally, ...repeated].join("\n\n");
  const heading = style.bold(oneLine(`${report.before} -> ${report.after}`));
  // Of two plans, the heading has said which they are.
  const isPair = report.after === report.recipes[0]?.recipe;
  const block = (label: string, names: string[], lines: string[] = []): string =>
    [...(isPair ? [] : [`${label} ${style.cyan(names.join(", "))}`]), ...lines].join("\n");
  const errorBlock = (label: string, { names, item }: Shared<string>) => block(label, names, [indented(item)]);
  return [
    heading,
    ...broken.map((shared) => errorBlock(style.red("broken:"), shared)),
    ...fixed.map((shared) => errorBlock("compiles now, and did not before:", shared)),
    ...(added.length > 0 ? [block(style.green("added:"), added)] : []),
    ...(removed.length > 0 ? [block(style.red("removed:"), removed)] : []),
    ...changes.map(({ names, item }) => block("changed:", names, [changeLines(item)])),
    ...(consequences.length > 3
      ? [consequenceTable(consequences)]
      : consequences.map(({ names, item }) => block("consequences for", names, consequenceLines(item)))),
    ...repeated,
    ...(isPair ? [] : [tally]),
  ].join("\n\n");
}

export function indented(text: string): string {
  return text
    .split("\n")
    .map((line) => line && `  ${oneLine(line)}`)
    .join("\n");
}

const COLOURS: Record<Impact, (text: string) => string> = {
  cosmetic: style.dim,
  resources: style.blue,
  numerics: style.yellow,
  unknown: style.yellow,
  checkpoint: style.red,
};

function changeLines(rows: ChangeRow[]): string {
  const valuesOf = ({ before = "(none)", after = "(none)" }: ChangeRow) => `${before} -> ${after}`;
  // Long values go beneath their key, so that they do not push every row's columns off the screen.
  const isLong = (row: ChangeRow) => valuesOf(row).length > 50;
  const cells = rows.map((row) => [
    row.path,
    isLong(row) ? "" : valuesOf(row),
    COLOURS[row.impact](row.impact),
    style.dim(row.origin),
  ]);
  const lines = table(cells, "  ").split("\n");
  return rows
    .flatMap((row, index) => [
      lines[index],
      ...(isLong(row) && row.before !== undefined ? [style.red(`    - ${row.before}`)] : []),
      ...(isLong(row) && row.after !== undefined ? [style.green(`    + ${row.after}`)] : []),
    ])
    .join("\n");
}

function consequenceLines({ figures, checkpoints }: Consequences): string[] {
  const rows = figures.map(({ label, before, after, ratio }) => [label, `${before} -> ${after}`, style.dim(ratio)]);
  const verdict = `  Existing checkpoints ${checkpoints}.`;
  return [
    ...(rows.length > 0 ? [table(rows, "  ")] : []),
    checkpoints === "no longer load" ? style.red(verdict) : verdict,
  ];
}

function consequenceTable(shared: Shared<Consequences>[]): string {
  const { labels, rows } = consequenceGrid(shared);
  const cells = shared.map(({ names }, index) => [...(rows[index] ?? []), style.cyan(names.join(", "))]);
  return `consequences:\n${table([[...labels, "recipes"].map(style.dim), ...cells], "  ")}`;
}
