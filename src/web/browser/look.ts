// How runs and numbers look on any page.
export const element = <T extends HTMLElement>(selector: string, within: ParentNode = document): T =>
  within.querySelector(selector) as T;

const PALETTE = ["#3b82f6", "#f0801a", "#16a56b", "#e5484d", "#9b6cf0", "#12a5bd", "#e05fb0", "#b5960a"];
export const colourOf = (run: number): string => PALETTE[run] ?? `hsl(${(run * 137.5) % 360} 55% 52%)`;

export function colourRunNames(): void {
  for (const name of document.querySelectorAll<HTMLElement>("[data-run]")) {
    name.style.setProperty("--run", colourOf(Number(name.dataset.run)));
  }
}

/** Charts are pixels, so they have to be drawn again when the window's size or colours change. */
export function onLookChange(redraw: () => void): void {
  window.addEventListener("resize", redraw);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", redraw);
}

export function formatValue(value: number): string {
  const rounded = Number(value.toPrecision(5));
  const size = Math.abs(rounded);
  if (size !== 0 && (size < 1e-3 || size >= 1e12)) return rounded.toExponential();
  return rounded.toLocaleString("en", { notation: size >= 1e4 ? "compact" : "standard", maximumSignificantDigits: 5 });
}
