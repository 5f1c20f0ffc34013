import { shortPath } from "../../base/short-path.ts";
import { MEASURES, type Measure, type Step, stepAt } from "../../rehearse/attempts.ts";
import { REMEDIES } from "../../rehearse/diagnosis.ts";
import type { Rehearsal } from "../../rehearse/rehearse.ts";
import { evidenceText } from "./status-view.ts";
import { table } from "./table.ts";
import { style } from "./terminal.ts";

const PAINT = { passed: style.green, failed: style.red, inconclusive: style.yellow };
/** How many steps the table shows on each side of the first that differs. */
const CONTEXT = 2;

export function rehearsalText({ result, message, notes = [], difference, crash, kept }: Rehearsal): string {
  const lines = [`${PAINT[result](result)}: ${message}`];
  if (difference) lines.push("", differenceTable(difference), "");
  for (const { part, reason } of difference?.suspects ?? []) {
    lines.push(`Probably not restored: ${style.bold(part)}.`, `  ${reason}`, `  ${REMEDIES[part]}`);
  }
  if (crash?.evidence) lines.push(evidenceText(crash.evidence));
  lines.push(...notes.map((note) => `  ${note}`));
  const last = kept.at(-1);
  if (last) {
    const which = kept.length > 1 ? "The runs are kept, and the interrupted one is" : "That run is kept";
    lines.push(
      "",
      `${which} in ${shortPath(last.dir)}. Read its output with: recipe logs ${last.id}`,
      `Remove what is kept with: recipe clean ${kept.map(({ id }) => id).join(" ")}`,
    );
  }
  return lines.join("\n");
}

export function rehearsalJson({ result, message, notes = [], difference, crash, kept }: Rehearsal): string {
  const suspects = (difference?.suspects ?? []).map(({ part, reason }) => ({ part, reason, remedy: REMEDIES[part] }));
  const runs = kept.map(({ id, dir }) => ({ id, dir }));
  return JSON.stringify({ result, message, notes, suspects, evidence: crash?.evidence, kept: runs }, null, 2);
}

function differenceTable({ baseline, resumed }: NonNullable<Rehearsal["difference"]>): string {
  const measures = MEASURES.filter((measure) => resumed.some((step) => step[measure] !== undefined));
  const first = resumed.findIndex((step) => measures.some((measure) => !baseline.agrees(measure, step)));
  const number = (value: number | undefined): string =>
    value === undefined ? "" : String(Number(value.toPrecision(7)));
  const cells = (step: Step, measure: Measure): string[] => [
    number(stepAt(baseline.steps, step.step)?.[measure]),
    baseline.agrees(measure, step) ? number(step[measure]) : style.red(`${number(step[measure])} *`),
  ];
  const header = ["step", ...measures.flatMap((measure) => [`unbroken ${measure}`, `resumed ${measure}`])];
  const rows = resumed
    .slice(Math.max(0, first - CONTEXT), first + CONTEXT + 1)
    .map((step) => [String(step.step), ...measures.flatMap((measure) => cells(step, measure))]);
  return table([header.map(style.bold), ...rows], "  ");
}
