import { canonicalJson } from "../config/json.ts";
import { showValue } from "../config/values.ts";
import { oneLine, valueTexts } from "./describe.ts";
import type { Change } from "./plans.ts";
import { checkpointsLoad, type RecipeDiff, type Report } from "./report.ts";
import { nameOf } from "./variants.ts";

/** A report arranged for people: each change, consequence and error once, with the recipes that it hits. */
export interface Summary {
  broken: Shared<string>[];
  fixed: Shared<string>[];
  added: string[];
  removed: string[];
  changes: Shared<ChangeRow[]>[];
  consequences: Shared<Consequences>[];
  /** Such as `Compared 8 plans: 2 changed, 1 added.` */
  tally: string;
}

export interface Shared<T> {
  names: string[];
  item: T;
}

export interface ChangeRow extends Pick<Change, "path" | "impact"> {
  before: string | undefined;
  after: string | undefined;
  origin: string;
}

export interface Consequences {
  figures: { label: string; before: string; after: string; ratio: string }[];
  /** What becomes of existing checkpoints. */
  checkpoints: "still load" | "no longer load" | "may or may not load (a change's impact is unknown)";
}

const LABELS: Record<string, string> = {
  parameters: "parameters",
  total_tokens: "tokens in all",
  tokens_per_step: "tokens per step",
  grad_accumulation: "accumulation steps",
  gpus: "GPUs",
  world_size: "ranks",
  dp: "data-parallel ranks",
  memory_gib_per_rank: "memory per rank (GiB, estimated)",
};

/** These restate the changes themselves. */
const UNSHOWN = ["mesh", "save_schedule", "flops_per_token"];

export function summarize(report: Report): Summary {
  const { recipes } = report;
  const having = (status: RecipeDiff["status"]) => recipes.filter((diff) => diff.status === status);
  const compared = having("changed").filter(({ error }) => error === undefined);
  return {
    broken: share(having("broken"), ({ error = "" }) => error),
    fixed: share(
      having("changed").filter(({ error }) => error !== undefined),
      ({ error = "" }) => error,
    ),
    added: namesOf(having("added")),
    removed: namesOf(having("removed")),
    changes: shareChanges(compared),
    consequences: share(compared, consequencesOf),
    tally: tallyOf(report),
  };
}

function tallyOf({ recipes, total, stillBroken }: Report): string {
  const counts = groupBy(recipes, ({ status }) => status).map((group) => `${group.length} ${group[0].status}`);
  const plans = total === 1 ? "1 plan" : `${total} plans`;
  const left = stillBroken.length > 0 ? ` ${stillBroken.length} more did not compile on either side.` : "";
  if (recipes.length > 0) return `Compared ${plans}: ${counts.join(", ")}.${left}`;
  return total === 1 && !left ? "No differences." : `No differences in ${plans}.${left}`;
}

function groupBy<T>(items: Iterable<T>, keyOf: (item: T) => string): [T, ...T[]][] {
  const groups = new Map<string, [T, ...T[]]>();
  for (const item of items) {
    const key = keyOf(item);
    const group = groups.get(key);
    if (group) group.push(item);
    else groups.set(key, [item]);
  }
  return [...groups.values()];
}

function share<T>(diffs: RecipeDiff[], itemOf: (diff: RecipeDiff) => T): Shared<T>[] {
  const groups = groupBy(diffs, (diff) => canonicalJson(itemOf(diff)));
  return groups.map((group) => ({ names: namesOf(group), item: itemOf(group[0]) }));
}

/** Changes that hit the same recipes go in one block. The widest come first. */
function shareChanges(diffs: RecipeDiff[]): Shared<ChangeRow[]>[] {
  const hits = diffs.flatMap((diff) => diff.changes.map((change) => ({ diff, change })));
  const alike = groupBy(hits, ({ change }) => canonicalJson([change.path, change.exact, change.impact]));
  return groupBy(alike, (group) => group.map(({ diff }) => nameOf(diff)).join("\n"))
    .sort(([a], [b]) => b.length - a.length)
    .map((block) => ({
      names: namesOf(block[0].map(({ diff }) => diff)),
      item: block.map((group) => rowOf(group.map(({ change }) => change))),
    }));
}

function rowOf(alike: Change[]): ChangeRow {
  const first = alike[0] as Change;
  const [before, after] = valueTexts(first);
  const origins = [...new Set(alike.map(originText))];
  const more = origins.length > 2 ? ` and ${origins.length - 2} more` : "";
  const origin = oneLine(origins.slice(0, 2).join(", ") + more);
  return { path: oneLine(first.path), impact: first.impact, before, after, origin };
}

function originText({ from = "", via }: Change): string {
  const place = from.length > 100 ? `${from.slice(0, 100)}...` : from;
  return via === undefined ? place : `${place}, ${via.startsWith("$") ? `follows ${via.slice(2, -1)}` : "computed"}`;
}

/** A change to the root of a Hydra tree hits all its options, which are then counted and not listed. */
function namesOf(diffs: RecipeDiff[]): string[] {
  return groupBy(diffs, ({ recipe }) => recipe).flatMap((group) => {
    const isWide = group.length > 6 && group[0].option === undefined;
    return (isWide ? [`${group[0].recipe} with ${group.length - 1} of its options`] : group.map(nameOf)).map(oneLine);
  });
}

function consequencesOf(diff: RecipeDiff): Consequences {
  const { derived, changes } = diff;
  const keys = [...new Set([...Object.keys(LABELS), ...Object.keys(derived)])].filter((key) => {
    if (key === "world_size" && canonicalJson(derived.world_size) === canonicalJson(derived.gpus)) return false;
    return changes.length === 0 || !UNSHOWN.includes(key);
  });
  const figures = keys.flatMap((key) => {
    const figure = derived[key];
    if (!figure) return [];
    const label = LABELS[key] ?? oneLine(key);
    return [{ label, before: figureText(figure.before), after: figureText(figure.after), ratio: ratioText(figure) }];
  });
  const loads = checkpointsLoad(diff);
  if (loads === null) return { figures, checkpoints: "may or may not load (a change's impact is unknown)" };
  return { figures, checkpoints: loads ? "still load" : "no longer load" };
}

/** Many recipes' consequences side by side: a row for each group of recipes, and a column for each figure. */
export function consequenceGrid(shared: Shared<Consequences>[]): { labels: string[]; rows: string[][] } {
  const labels = [...new Set(shared.flatMap(({ item }) => item.figures.map(({ label }) => label)))];
  const rows = shared.map(({ item: { figures, checkpoints } }) => {
    const cells = new Map(figures.map(({ label, before, after }) => [label, `${before} -> ${after}`]));
    return [...labels.map((label) => cells.get(label) ?? ""), checkpoints];
  });
  return { labels: [...labels, "existing checkpoints"], rows };
}

function figureText(value: unknown): string {
  if (value === undefined) return "(none)";
  if (typeof value !== "number" || !Number.isFinite(value)) return oneLine(showValue(value));
  return value.toLocaleString("en-US", Number.isInteger(value) ? {} : { maximumSignificantDigits: 4 });
}

function ratioText({ before, after }: { before: unknown; after: unknown }): string {
  if (typeof before !== "number" || typeof after !== "number" || !(before > 0 && after > 0)) return "";
  const ratio = after / before;
  if (ratio >= 2) return `x${Number(ratio.toPrecision(3))}`;
  return `${ratio > 1 ? "+" : ""}${Number(((ratio - 1) * 100).toPrecision(ratio < 0.1 ? 4 : 2))}%`;
}
