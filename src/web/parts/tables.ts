import { html, type Markup } from "./html.ts";

export const badge = (word: string, text = word): Markup => html`<span class="badge ${word}">${text}</span>`;

/** A run's label behind the colour of its lines. */
export const runName = (index: number, label: string | undefined): Markup =>
  html`<span class="run" data-run="${index}">${label}</span>`;

export function table(id: string, header: readonly (Markup | string)[], rows: readonly Markup[]): Markup {
  const head = header.map((title) => html`<th>${title}</th>`);
  return html`<div class="panel"><table id="${id}"><thead><tr>${head}</tr></thead><tbody>${rows}</tbody></table></div>`;
}
