import { oneLine } from "./describe.ts";
import type { Report } from "./report.ts";
import { type ChangeRow, type Consequences, consequenceGrid, type Shared, summarize } from "./summary.ts";

/** GitHub refuses a comment of more than 65,536 characters. */
const LONGEST = 60_000;

/** A report as a pull request comment. All that users wrote is in code spans or fences, where nothing is markup. */
export function markdownOf(report: Report): string {
  const { broken, fixed, added, removed, changes, consequences, tally } = summarize(report);
  const blocks = [
    `### Recipe diff: ${code(oneLine(report.before))} → ${code(oneLine(report.after))}`,
    tally,
    ...broken.map(({ names, item }) => `**Broken:** ${list(names)}\n\n${fenced(item)}`),
    ...fixed.map(({ names, item }) => `**Compiles now, and did not before:** ${list(names)}\n\n${fenced(item)}`),
    ...(added.length > 0 ? [`**Added:** ${list(added)}`] : []),
    ...(removed.length > 0 ? [`**Removed:** ${list(removed)}`] : []),
    ...changes.map(changeTable),
    ...(consequences.length > 0 ? [consequenceTable(consequences)] : []),
    ...(report.repeated.length > 0 ? [repeatedTable(report)] : []),
  ];
  const text = blocks.join("\n\n");
  return text.length <= LONGEST ? text : shortened(text);
}

function changeTable({ names, item }: Shared<ChangeRow[]>): string {
  const rows = item.map(({ path, before, after, impact, origin }) => [
    code(path),
    ...[before, after].map((value) => (value === undefined ? "*none*" : code(value))),
    impact === "checkpoint" ? "**checkpoint**" : impact,
    code(origin),
  ]);
  return `**Changed:** ${list(names)}\n\n${grid(["key", "before", "after", "impact", "set at"], rows)}`;
}

function consequenceTable(shared: Shared<Consequences>[]): string {
  const { labels, rows } = consequenceGrid(shared);
  const cells = shared.map(({ names }, index) => [list(names), ...(rows[index] ?? []).map(plain)]);
  return `**Consequences**\n\n${grid(["recipes", ...labels.map(plain)], cells)}`;
}

function repeatedTable({ repeated }: Report): string {
  const rows = repeated.map(({ pipeline, stage, reason }) =>
    [pipeline, stage, reason].map((cell) => code(oneLine(cell))),
  );
  return `**Stages that would run again**\n\n${grid(["pipeline", "stage", "why"], rows)}`;
}

function grid(titles: string[], rows: string[][]): string {
  // A table is split into cells before code spans are read, so a pipe is escaped even within one.
  const line = (cells: string[]) => `| ${cells.map((cell) => cell.replaceAll("|", "\\|")).join(" | ")} |`;
  return [titles, titles.map(() => "---"), ...rows].map(line).join("\n");
}

function list(names: string[]): string {
  return names.map(code).join(", ");
}

function plain(text: string): string {
  return /^(?:[A-Za-z\d ,()-]|\.\d|-> )*$/.test(text) ? text.replaceAll("->", "→") : code(text);
}

function code(text: string): string {
  const ticks = ticksFor(text, 1);
  const gap = /^[` ]|[` ]$/.test(text) ? " " : "";
  return text && ticks + gap + text + gap + ticks;
}

function fenced(text: string): string {
  const ticks = ticksFor(text, 3);
  return `${ticks}text\n${text.split("\n").map(oneLine).join("\n")}\n${ticks}`;
}

function ticksFor(text: string, least: number): string {
  return "`".repeat((text.match(/`+/g) ?? []).reduce((most, run) => Math.max(most, run.length + 1), least));
}

/** Cut between lines, since half a code span would let its text out as markup. */
function shortened(text: string): string {
  const lines = text.slice(0, LONGEST).split("\n").slice(0, -1);
  let fence = "";
  for (const line of lines) fence = fence ? (line === fence ? "" : fence) : (/^(`{3,})text$/.exec(line)?.[1] ?? "");
  return [...lines, fence, "", "*The rest is left out. `--format text` shows all of it.*"].join("\n");
}
