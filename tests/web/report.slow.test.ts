import { appendFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { expect, onTestFinished, test } from "vitest";
import { cells, findBrowser, ink, launchBrowser, pointAt } from "../support/browser.ts";
import { folder, recipe } from "../support/cli.ts";
import { status } from "../support/runs.ts";

const TRAIN = `
import math
from recipe_worker import Reporter

def main(config):
    report = Reporter()
    report.train_start(max_steps=config["steps"])
    for step in range(1, config["steps"] + 1):
        loss = math.nan if config["lr"] > 1 and step == 50 else 1 + 1 / (step * config["lr"])
        report.step(step, loss=loss, lr=config["lr"], tokens_per_s=1000 + step, **{config["note"]: step})
    report.validation(step, val_loss=loss)
    report.check(config["note"], True, config["note"])
    report.train_end(step)
`;
const MARKUP = '</script><img src=x onerror="document.title=1">&amp;<!--';

const project = () =>
  folder({
    "recipe.yaml": "",
    "train.py": TRAIN,
    "recipes/toy.ts": `
import { defineRecipe, finiteLoss, pythonFunction } from "recipe-run";
export default defineRecipe({
  task: pythonFunction("train.main"),
  config: { steps: 60, lr: 0.1, note: "plain", shared_by_all: 1 },
  callbacks: [finiteLoss()],
});`,
  });

/** Writes a report and opens it offline. Any error in the page, or request from it, fails the test. */
async function openReport(executablePath, dir, ...names) {
  const { stdout, stderr, exitCode } = await recipe(dir, ["report", ...names]);
  expect(exitCode, stderr).toBe(0);
  const browser = await launchBrowser(executablePath);
  const page = await browser.newPage({ offline: true });
  const url = pathToFileURL(join(dir, stdout)).href;
  const problems = [];
  page.on("pageerror", (error) => problems.push(error.message));
  page.on("console", (message) => message.type() === "error" && problems.push(message.text()));
  page.on("request", (request) => request.url() !== url && problems.push(request.url()));
  onTestFinished(async () => {
    await browser.close();
    expect(problems).toEqual([]);
  });
  await page.goto(url);
  return { page, file: join(dir, stdout) };
}

test("a sweep's report draws every point, and shows the verdicts and only the settings that differ", async ({
  skip,
}) => {
  const [browser, dir] = [findBrowser(skip), project()];
  await recipe(dir, ["run", "toy", "-m", "lr=0.1,2.5"]);
  const { page } = await openReport(browser, dir, "latest");

  const titles = await page.locator("figcaption").allTextContents();
  expect(titles.join()).toMatch(/^Loss.*Validation loss.*Learning rate.*Throughput \(tokens\/s\).*plain/);
  expect(await cells(page, "settings")).toEqual([
    ["Run", "lr"],
    ["lr=0.1", "0.1"],
    ["lr=2.5", "2.5"],
  ]);
  expect(await page.locator("#runs .badge").allTextContents()).toEqual(["succeeded", "failed"]);
  expect(await page.locator("#verdicts").textContent()).toMatch(/finiteLoss failed: .*step 50/);
  expect(await page.locator("figure li").allTextContents()).toEqual(["lr=2.5: not finite at step 50"]);

  await expect.poll(() => ink(page, 1)).toBeGreaterThan(300);
  await page.getByRole("checkbox", { name: "lr=2.5" }).uncheck();
  await page.getByRole("checkbox", { name: "log" }).first().check();
  await expect.poll(() => ink(page, 0)).toBeGreaterThan(300);
  expect(await ink(page, 1)).toBe(0);

  const background = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
  const light = await background();
  await page.emulateMedia({ colorScheme: "dark" });
  expect(await background()).not.toBe(light);
  await page.locator("#all").uncheck();
  await expect.poll(() => ink(page, 0)).toBe(0);
});

test("users' text stays text in labels, settings, metrics and verdicts", async ({ skip }) => {
  const [browser, dir] = [findBrowser(skip), project()];
  await recipe(dir, ["run", "toy", "-m", `note=plain,'${MARKUP}'`]);
  const { page } = await openReport(browser, dir, "latest", "--to", "out/deep/report.html");
  await pointAt(page, 0.5);
  for (const place of ["#runs", ".charts", "#verdicts", "#tip"]) {
    expect(await page.locator(place).textContent(), place).toContain(MARKUP);
  }
  expect((await cells(page, "settings"))[2][1]).toBe(JSON.stringify(MARKUP));
  expect(await page.locator("img").count()).toBe(0);
});

test("a long run gives a small file, in which zooming finds a spike of one step", async ({ skip }) => {
  const [browser, dir] = [findBrowser(skip), project()];
  await recipe(dir, ["run", "toy", "steps=1"]);
  const line = (step) => `{"type":"step","time":${step},"step":${step},"loss":${step === 100_000 ? 77 : 2}}\n`;
  const lines = Array.from({ length: 200_000 }, (_, index) => line(index + 2));
  appendFileSync(join((await status(dir)).dir, "attempts/0/events/rank-0.jsonl"), lines.join(""));
  const { page, file } = await openReport(browser, dir, "latest");
  expect(statSync(file).size).toBeLessThan(300_000);

  await pointAt(page, 0.49);
  await page.mouse.down();
  await pointAt(page, 0.51);
  await page.mouse.up();
  const tipAt = (share) => pointAt(page, share).then(() => page.locator("#tip").textContent());
  await expect.poll(() => tipAt(0.05)).toMatch(/step 98,\d{3}/);
  let found = false;
  for (let share = 0.46; share < 0.54 && !found; share += 0.004) found = /77step 100,000/.test(await tipAt(share));
  expect(found).toBe(true);
});

test("several runs can be named, and a run that reported nothing still gets its page", async () => {
  const dir = project();
  const run = async (...overrides) => JSON.parse((await recipe(dir, ["run", "toy", "--json", ...overrides])).stdout).id;
  const ids = [await run("steps=0"), await run("steps=2")];
  const { stdout } = await recipe(dir, ["report", ids[0], "latest", ids[1], "--json"]);
  expect(JSON.parse(stdout)).toEqual({ file: join(dir, `report-${ids[0]}.html`), runs: ids });
  expect((await recipe(dir, ["report", ids[0]])).exitCode).toBe(0);
  expect(await recipe(dir, ["report", "latest", "--to", "recipes"])).toMatchObject({ exitCode: 2 });
});
