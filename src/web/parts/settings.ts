import type { Plan } from "../../../schemas/plan.ts";
import { childPath } from "../../config/paths.ts";
import { isRecord, showValue } from "../../config/values.ts";
import { exactConfig } from "../../plan/plan-file.ts";
import { html, type Markup } from "./html.ts";
import { runName, table } from "./tables.ts";

export function settingsSection(rows: readonly { index: number; label: string; plan: Plan }[]): Markup {
  const names = rows.map(({ index, label }) => runName(index, label));
  const settings = differingSettings(rows.map(({ plan }) => plan));
  const title = html`<h2>Settings that differ</h2>`;
  if (settings.length === 0) return html`${title}<p>None: these runs have the same settings.</p>`;
  const cell = (value: string | undefined): Markup =>
    value === undefined ? html`<td class="quiet">not set</td>` : html`<td class="prose"><code>${value}</code></td>`;
  const keys = settings.map(({ key }) => html`<code>${key}</code>`);
  // The longer side goes down the page.
  if (settings.length > rows.length) {
    const lines = settings.map(({ values }, index) => html`<tr><td>${keys[index]}</td>${values.map(cell)}</tr>`);
    return html`${title}${table("settings", ["Setting", ...names], lines)}`;
  }
  const lines = rows.map(
    (_, index) => html`<tr><td>${names[index]}</td>${settings.map(({ values }) => cell(values[index]))}</tr>`,
  );
  return html`${title}${table("settings", ["Run", ...keys], lines)}`;
}

/** The settings on which these plans disagree, each with every plan's value as text, or undefined where it has none. */
function differingSettings(plans: readonly Plan[]): { key: string; values: (string | undefined)[] }[] {
  const settings = plans.map(settingsOf);
  const keys = new Set(settings.flatMap((one) => [...one.keys()]));
  return [...keys]
    .map((key) => ({ key, values: settings.map((one) => one.get(key)) }))
    .filter(({ values }) => new Set(values).size > 1);
}

/** Every setting of a plan as text, by its key. */
export function settingsOf(plan: Plan): Map<string, string> {
  const callbacks = Object.fromEntries(plan.callbacks.map(({ name, options }) => [name, showValue(options)]));
  const beside = Object.entries({ launcher: plan.launcher, task: plan.task, callbacks });
  return new Map([
    ...leavesOf(exactConfig(plan), ""),
    ...beside.flatMap(([name, value]) => leavesOf(value, name in plan.config ? `recipe.${name}` : name)),
  ]);
}

/** A list of plain values is one setting. */
function leavesOf(value: unknown, path: string): [string, string][] {
  if (value === undefined) return [];
  if (!isRecord(value) && !(Array.isArray(value) && value.some(isRecord))) return [[path, showValue(value)]];
  return Object.entries(value).flatMap(([key, item]) => leavesOf(item, childPath(path, key)));
}
