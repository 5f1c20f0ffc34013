import { html, type Markup } from "../../parts/html.ts";
import type { Address } from "../address.ts";

const PAGE_SIZE = 50;

/** The items of the page that the address names, and the links to the other pages. */
export function paged<T>(address: Address, items: readonly T[]): { shown: T[]; pager: Markup | false } {
  const last = Math.ceil(items.length / PAGE_SIZE);
  const page = Math.max(1, Math.min(address.count("page") ?? 1, last));
  const link = (to: number, text: string): Markup =>
    to >= 1 && to <= last
      ? html`<a href="${address.with({ page: to })}">${text}</a>`
      : html`<span class="quiet">${text}</span>`;
  return {
    shown: items.slice((page - 1) * PAGE_SIZE, page * PAGE_SIZE),
    pager:
      last > 1 &&
      html`<div class="pager">${link(page - 1, "Previous")}<span>Page ${page} of ${last}</span>${link(page + 1, "Next")}</div>`,
  };
}
