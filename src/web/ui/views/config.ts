import type { Plan } from "../../../../schemas/plan.ts";
import { keyMetaOf } from "../../../compile/key-meta.ts";
import { html, type Markup } from "../../parts/html.ts";
import { settingsOf } from "../../parts/settings.ts";
import { table } from "../../parts/tables.ts";
import type { Visit } from "./frame.ts";
import { empty, notice } from "./widgets.ts";

const MOST_ROWS = 1000;

/** Every setting of a plan, with where its value came from and what that replaced. */
export function configSection({ address }: Visit, plan: Plan): Markup {
  const [filter, isOverridden] = [address.get("key"), address.get("only") !== undefined];
  const rows = [...settingsOf(plan)].flatMap(([key, value]) => {
    if (!key.toLowerCase().includes(filter?.toLowerCase() ?? "")) return [];
    const { origins = [], impact } = keyMetaOf(plan, key) ?? {};
    const [latest, ...earlier] = origins.toReversed();
    const isOverride = latest !== undefined && plan.overrides.includes(latest.from);
    if (isOverridden && !isOverride) return [];
    const before = earlier.map(
      ({ from, value }) => html`<small>before: ${from}${value !== undefined && ` (${value})`}</small>`,
    );
    return html`<tr data-key="${key}" class="${isOverride && "override"}"><td><code>${key}</code></td><td class="prose"><code>${value}</code></td>
<td class="prose ${!isOverride && "quiet"}">${latest?.from}${before}</td><td class="quiet">${impact}</td></tr>`;
  });
  return html`<div class="controls">
<input type="search" name="key" value="${filter}" placeholder="Filter the keys" aria-label="Filter the keys" autocomplete="off">
<label><input type="checkbox" name="only" value="overrides" autocomplete="off" ${isOverridden && "checked"}>Only overrides</label></div>
${rows.length > 0 ? table("config", ["Key", "Value", "Set by", "Impact"], rows.slice(0, MOST_ROWS)) : empty("No key matches.")}
${rows.length > MOST_ROWS && notice(`These are the first ${MOST_ROWS} of ${rows.length} keys. Filter them to see the others.`)}`;
}
