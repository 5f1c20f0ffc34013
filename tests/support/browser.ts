import { chromium } from "playwright-core";
import { requireProgram } from "./programs.ts";

const QUIET = ["--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"];

export const findBrowser = (skip) => requireProgram(skip, "chromium", "chromium-browser", "google-chrome");

export const launchBrowser = (executablePath) =>
  chromium.launch({ executablePath, args: ["--disable-gpu", "--no-first-run", ...QUIET] });

/** How many pixels of the first chart have the colour of this run's legend. */
export function ink(page, run) {
  return page.evaluate((run) => {
    const swatch = getComputedStyle(document.querySelector(`[data-run="${run}"]`), "::before").backgroundColor;
    const colour = swatch.match(/\d+/g).map(Number);
    const canvas = document.querySelector("canvas");
    const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
    return data.filter((_, at) => at % 4 === 0 && colour.every((part, i) => Math.abs(data[at + i] - part) < 4)).length;
  }, run);
}

export const cells = (page, id) =>
  page.$$eval(`#${id} tr`, (rows) => rows.map((row) => [...row.cells].map((cell) => cell.textContent)));

export async function pointAt(page, share) {
  const { x, y, width, height } = await page.locator(".u-over").first().boundingBox();
  await page.mouse.move(x + width * share, y + height / 2, { steps: 3 });
}
