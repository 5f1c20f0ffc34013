import { appendFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { localPipeline } from "../../pipeline/support.ts";
import { bowlProject, json, searching } from "../../search/bowl.ts";
import { cells, ink, pointAt } from "../../support/browser.ts";
import { recipe } from "../../support/cli.ts";
import { endless, loopProject } from "../../support/runs.ts";
import { drawnLines, startUi, textOf } from "../../support/ui.ts";

const link = (page, name) => page.getByRole("link", { name });

test("an empty project says so, a live run appears and grows, and a page without its server is called stale", async ({
  skip,
}) => {
  const dir = loopProject();
  const ui = await startUi(dir);
  const page = await ui.open(skip);
  await textOf(page, "main").toContain("This project has no runs yet.");

  const { id } = await json(dir, ["run", "loop", ...endless, "--detach"]);
  onTestFinished(() => recipe(dir, ["cancel", id, "--force"]));
  await textOf(page, "#list").toMatch(/running\s+\d+ \/ 1,000,000\s+\d+(h\d\dm|d)/);
  await link(page, id).click();
  await textOf(page, ".commands").toContain(`recipe cancel ${id}`);
  const lastStep = async () => (await drawnLines(page))[0].steps.at(-1);
  await expect.poll(lastStep).toBeGreaterThan((await lastStep()) + 2);

  await link(page, "Logs").click();
  await textOf(page, ".log").toContain("hello from 0 in attempt 0");
  await recipe(dir, ["cancel", id]);
  await textOf(page, "h1").toContain("cancelled");
  await recipe(dir, ["resume", id, "--detach"]);
  await textOf(page, ".log").toContain("hello from 0 in attempt 1");
  appendFileSync(join(dir, "runs/loop", id, "attempts/1/logs/rank-0.log"), "10%\r\x1b[32m100%\x1b[0m\n");
  await textOf(page, ".log").toMatch(/one\n100%/);

  await ui.stop();
  await textOf(page, "#offline").toContain("This page is out of date");
});

test("a failed run shows its attempts, its evidence, each rank's log and its config's origins", async ({ skip }) => {
  const dir = loopProject({
    "loop.py": `import os, time
def main(config):
    rank = os.environ["RANK"]
    print(f"hello from {rank} in attempt {os.environ['RECIPE_ATTEMPT']}")
    if rank == "1":
        raise ValueError("the loop broke")
    time.sleep(30)`,
    "recipe.yaml": "notify: [{ on: [failed], webhook_env: UNSET_URL }]",
  });
  const ranks = ["launcher.nproc_per_node=2", "launcher.max_restarts=1", "launcher.grace=1"];
  const { id } = await json(dir, ["run", "loop", "crash_at=1", ...ranks]);
  const page = await (await startUi(dir)).open(skip, `/runs/${id}`);
  await textOf(page, "#evidence").toMatch(/^Traceback.*ValueError: the loop broke/s);
  await textOf(page, "#attempts").toMatch(/Attempt 0.*failed then restarted\s+rank 1 failed: ValueError.*Attempt 1/s);
  await textOf(page, "#verdicts").toContain("finiteLoss");
  await textOf(page, "main").toContain("was not delivered: UNSET_URL is not set");
  await textOf(page, ".commands").toContain(`recipe resume ${id}`);

  await link(page, "Show its log").click();
  await textOf(page, ".log").toContain("hello from 1 in attempt 1");
  await page.getByRole("combobox", { name: "Attempt" }).selectOption("0");
  await textOf(page, ".log").toContain("hello from 1 in attempt 0");
  await page.getByRole("combobox", { name: "Rank" }).selectOption("0");
  await page.reload();
  await textOf(page, ".command").toContain("--attempt 0 --rank 0");

  await link(page, "Config").click();
  await page.getByLabel("Filter the keys").fill("crash");
  await textOf(page, "#config tbody").toMatch(
    /^crash_at\s+1\s+crash_at=1\s+before: recipes\/loop.ts:\d+ \(0\)\s+cosmetic$/,
  );
});

test("runs are filtered, sorted, grouped and compared by keyboard, and a reload keeps all of it", async ({ skip }) => {
  const dir = loopProject();
  const sweep = await json(dir, ["run", "loop", "-m", "lr=3,1,2", "steps=50"]);
  await json(dir, ["run", "loop", "nan_at=2"]);
  const page = await (await startUi(dir)).open(skip);
  await textOf(page, "#states").toMatch(/all 4\s+succeeded 3\s+failed 1/);
  await textOf(page, ".name").toContain("loop nan_at=2");
  await page.keyboard.press("/");
  await page.keyboard.type("lr=");
  await textOf(page, "#states").toMatch(/^all 3\s+succeeded 3$/);
  await page.getByRole("link", { name: "loss", exact: true }).press("Enter");
  await textOf(page, ".name").toMatch(/lr=1.*lr=2.*lr=3/s);
  await page.keyboard.press("Enter");
  await textOf(page, ".name").toMatch(/lr=3.*lr=2.*lr=1/s);
  await page.getByLabel("Group by sweep").press("Space");
  await textOf(page, ".group").toContain(`Sweep ${sweep.id} loop · 3 succeeded`);
  for (const index of [0, 1]) await page.getByLabel(`Choose ${sweep.id}-${index}`).press("Space");
  await page.reload();
  await textOf(page, "#list").toMatch(/Sweep.*lr=3.*lr=2.*lr=1/s);

  await link(page, "Compare 2 runs").press("Enter");
  await expect.poll(() => ink(page, 1).catch(() => 0)).toBeGreaterThan(300);
  expect((await cells(page, "settings")).flat()).toEqual(["Run", "lr", "lr=3", "3", "lr=1", "1"]);
  await page.getByLabel("Smoothing").press("End");
  await page.getByLabel("log", { exact: true }).first().press("Space");
  await page.reload();
  const [{ values, smoothed }] = await drawnLines(page);
  expect([values[1], smoothed.values[1]]).toEqual([1.5, expect.closeTo((0.99 * 3 + 1.5) / 1.99, 5)]);
  expect(await page.getByLabel("log", { exact: true }).first().isChecked()).toBe(true);

  const background = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
  const light = await background();
  await page.emulateMedia({ colorScheme: "dark" });
  expect(await background()).not.toBe(light);
});

test("dragging across a long run's chart brings its true points", async ({ skip }) => {
  const dir = loopProject();
  const run = await json(dir, ["run", "loop", "steps=1"]);
  const line = (step) => `{"type":"step","time":${step},"step":${step},"loss":${step % 97}}\n`;
  appendFileSync(
    join(run.dir, "attempts/0/events/rank-0.jsonl"),
    Array.from({ length: 39_999 }, (_, at) => line(at + 2)).join(""),
  );
  const page = await (await startUi(dir)).open(skip, `/runs/${run.id}?tab=charts`);
  const line0 = async () => (await drawnLines(page))[0];
  await expect.poll(async () => (await line0()).steps.at(-1)).toBe(40_000);
  expect((await line0()).steps.length).toBeLessThan(2100);

  await pointAt(page, 0.49);
  await page.mouse.down();
  await pointAt(page, 0.51);
  await page.mouse.up();
  await expect.poll(async () => (await line0()).steps[0]).toBeGreaterThan(19_000);
  const { steps, values } = await line0();
  expect(steps.length).toBe(steps.at(-1) - steps[0] + 1);
  expect(values).toEqual(steps.map((step) => step % 97));
  await page.locator(".plot").first().dblclick();
  await expect.poll(async () => (await line0()).steps[0]).toBe(1);
  await page.getByLabel("First step").fill("200");
  await page.getByLabel("Last step").fill("100");
  await textOf(page, "main").toContain("The first step is after the last");
});

test("a search shows its metric against the swept key, with the best trial marked", async ({ skip }) => {
  const dir = bowlProject();
  const { id, best } = await json(dir, searching(3));
  const page = await (await startUi(dir)).open(skip, "/launches");
  await textOf(page, "#list").toMatch(/search\s+succeeded\s+3 succeeded/);
  await link(page, id).click();
  await textOf(page, "figcaption").toBe("x");
  expect(await page.locator("circle").count()).toBe(3);
  await textOf(page, ".commands").toContain(best.rerun);
  await page.getByLabel("Metric").first().selectOption("accuracy");
  await textOf(page, ".facts").toContain("Lowest accuracy");
  await page.getByLabel("Highest is best").check();
  await textOf(page, ".facts").toContain("Highest accuracy");
  await page.getByLabel("Metric").first().selectOption("val_loss");
  await textOf(page, ".facts").toContain("Lowest val_loss");
  await page.locator("circle.best").dispatchEvent("click");
  await textOf(page, "header").toContain(best.id);
});

test("a tie in a search has the winner that status names", async ({ skip }) => {
  const dir = bowlProject();
  const { id, best } = await json(dir, ["run", "bowl", "-m", "note=a,b", "--metric", "val_loss", "--prune"]);
  await textOf(await (await startUi(dir)).open(skip, `/sweeps/${id}`), ".commands").toContain(best.rerun);
});

test("a pipeline is drawn as its graph, with the reused stages marked", async ({ skip }) => {
  const stage = (after) => `{ recipe: call("builtins.len", { n: 1 }), after: ${JSON.stringify(after)} }`;
  const flow = localPipeline(`a: ${stage([])}, b: ${stage(["a"])}, c: ${stage(["a", "b"])}`);
  await flow.run();
  const { id } = await flow.run(["c.n=2"]);
  const page = await (await startUi(flow.dir)).open(skip, `/pipelines/${id}`);
  await textOf(page, ".stage.reused b").toBe("a\nb");
  await textOf(page, ".stage:not(.reused)").toMatch(/^c\s+succeeded/);
  expect(await page.locator("#graph path").count()).toBe(3);
  await page.locator(".stage").last().press("Enter");
  await textOf(page, "header").toContain(`Pipeline ${id}`);
});

test("users' text stays text in every view", async ({ skip }) => {
  const markup = '"></pre></svg><img class=made src=x>&amp;';
  const dir = loopProject({
    "loop.py": `from recipe_worker import Reporter
def main(config):
    report, note = Reporter(), config["note"]
    report.step(1, loss=1, **{note: 2})
    report.check(note, True, note)
    raise ValueError(note)`,
  });
  const { id, runs } = await json(dir, ["run", "loop", "-m", `note=plain,'${markup}'`]);
  const ui = await startUi(dir);
  const page = await ui.open(skip);
  const ofRun = ["overview", "charts", "logs", "config"].map((tab) => `/runs/${runs[1].id}?tab=${tab}`);
  const compared = `/compare?run=${runs[0].id}&run=${runs[1].id}`;
  for (const path of [...ofRun, compared, `/sweeps/${id}?page=1`, `/?q=${encodeURIComponent(markup)}`]) {
    await page.goto(`${ui.url.origin}${path}&${ui.url.searchParams}`);
    await textOf(page, "main").toContain(markup);
    expect(await page.locator(".made").count(), path).toBe(0);
  }
});
