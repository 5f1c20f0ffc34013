import { appendFileSync, cpSync, existsSync, mkdirSync, readdirSync, readFileSync, rmSync, symlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import { execa } from "execa";
import { beforeAll, expect, test } from "vitest";
import { json } from "../../search/bowl.ts";
import { folder, recipe, root, writeFiles } from "../../support/cli.ts";
import { loopProject } from "../../support/runs.ts";
import { startUi } from "../../support/ui.ts";

const SECRET = "TOP-SECRET";
const TABS = ["overview", "charts", "logs", "config"];
const dir = loopProject({ "secret.txt": SECRET, "elsewhere/rank-0.log": SECRET });
let run: { id: string; dir: string };
beforeAll(async () => {
  run = await json(dir, ["run", "loop"]);
});

/** A copy of the run under an id of its own, in which `spoil` is given the path of one file. */
function spoiledCopy(number, file, spoil) {
  const id = `20260101-000000-${number}`;
  const copy = join(dirname(run.dir), id);
  cpSync(run.dir, copy, { recursive: true });
  rmSync(join(copy, file), { recursive: true });
  return Promise.resolve(spoil(join(copy, file), copy)).then(() => id);
}

test("it listens on loopback, and answers only a GET that has its token and a loopback name", async () => {
  const ui = await startUi(dir);
  expect(ui.url.href).toMatch(/^http:\/\/127\.0\.0\.1:\d+\/\?token=[0-9a-f]{48}$/);
  for (const path of ["/", "/?token=", `/?token=${"0".repeat(48)}`, "/ui.js", `/runs/${run.id}`]) {
    expect(await ui.send(path), path).toMatchObject({ status: 403, text: expect.stringContaining("token") });
  }
  for (const host of ["example.invalid", "127.0.0.1.example.invalid", `localhost@example.invalid:${ui.url.port}`]) {
    expect((await ui.get("/", { headers: { host } })).status, host).toBe(403);
  }
  expect((await ui.get("/", { method: "POST" })).status).toBe(405);

  const { status, headers, text } = await ui.get("/", { headers: { host: "localhost:9" } });
  expect([status, text.includes(run.id), headers["set-cookie"]]).toEqual([200, true, undefined]);
  expect(headers["content-security-policy"]).toMatch(/^default-src 'none'; script-src 'self'; style-src 'self';/);
  expect(headers["referrer-policy"]).toBe("no-referrer");

  const second = await recipe(dir, ["ui", "--port", ui.url.port]);
  expect(second).toMatchObject({ exitCode: 2, stderr: expect.stringContaining("another program is using it") });
  expect((await recipe(dir, ["ui", "--port", "70000"])).stderr).toContain("up to 65535");
});

test("neither a path nor a link in a run's folder leads to another file", async () => {
  const files = ["run.json", "status.json", "attempts/0/plan.json", "attempts/0/exit.json"];
  const linked = [...files, "attempts/0/logs/rank-0.log", "attempts/0/events/rank-0.jsonl"];
  const ids = await Promise.all([
    ...linked.map((file, index) =>
      spoiledCopy(`a${index}`, file, (path) => symlinkSync(join(dir, "secret.txt"), path)),
    ),
    spoiledCopy("b0", "attempts/0/logs", (path) => symlinkSync("../../../../../elsewhere", path)),
  ]);
  const ui = await startUi(dir);
  for (const path of ids.flatMap((id) => TABS.map((tab) => `/runs/${id}?tab=${tab}`))) {
    const { text } = await ui.get(path);
    expect(text, path).toContain("is a link that leads out of the run");
    expect(text, path).not.toContain(SECRET);
  }
  const escapes = ["/../secret.txt", "/runs/..%2F..%2Fsecret.txt", "/runs/%E0", "/pipelines/..%2F..%2Fsecret.txt"];
  for (const path of [...escapes, `/runs/${encodeURIComponent(run.dir)}`, "/sweeps/..", "//secret.txt"]) {
    expect(await ui.get(path), path).toMatchObject({ status: 404, text: expect.not.stringContaining(SECRET) });
  }
  expect((await ui.get(`/runs/${run.id}?tab=logs&rank=../../secret.txt&attempt=-1`)).text).toContain("hello from 0");
});

test("a damaged run folder spoils no view", async () => {
  const garbage = (path) => appendFileSync(path, '{"cut sho\0\n');
  const files = ["run.json", "status.json", "attempts/0/plan.json", "attempts/0/exit.json"];
  const all = [...files, "attempts/0/events/rank-0.jsonl", "attempts/0/logs", "attempts"];
  const ids = await Promise.all([
    ...all.map((file, index) => spoiledCopy(`c${index}`, file, garbage)),
    ...all.map((file, index) => spoiledCopy(`d${index}`, file, (path) => mkdirSync(path))),
    spoiledCopy("e0", "status.json", (path) => execa("mkfifo", [path])),
    spoiledCopy("e1", "run.json", (path) => appendFileSync(path, '{"format": 99}')),
  ]);
  writeFiles(dir, {
    "runs/.pipelines/20260101-000000-f0.json": "{",
    "runs/.searches/20260101-000000-f1/search.json": "{",
  });
  const ui = await startUi(dir);
  const pages = ids.flatMap((id) => TABS.map((tab) => `/runs/${id}?tab=${tab}`));
  const compared = `/compare?${[run.id, ...ids].map((id) => `run=${id}`).join("&")}`;
  for (const path of [...pages, "/?sort=GPU-hours&group=sweep", "/launches", compared]) {
    const { status, text } = await ui.get(path);
    expect(status, `${path}: ${text.slice(-400)}`).toBe(200);
  }
  const { text } = await ui.get("/");
  expect([run.id, ...ids].filter((id) => !text.includes(id))).toEqual([]);
  expect(text).toContain("Upgrade recipe-run");
  expect((await ui.get(compared)).text).toContain("data-chart");
});

test("someone else's callbacks are not loaded, even to judge a run that has no verdict", async () => {
  const theirs = loopProject({
    "recipes/own.ts": `import { writeFileSync } from "node:fs";
      import { command, defineCallback, defineRecipe, z } from "recipe-run";
      if (process.env.LOADED) writeFileSync(process.env.LOADED, "");
      const own = defineCallback("own", z.object({}), { onRunEnd: () => "seen" });
      export default defineRecipe({ task: command(["true"]), config: {}, callbacks: [own()] });`,
  });
  const own = await json(theirs, ["run", "own"]);
  rmSync(join(own.dir, "status.json"));
  writeFiles(own.dir, { "attempts/0/exit.json": '{"code": 0, "time": 1}' });
  const env = { RECIPE_CACHE: folder(), LOADED: join(theirs, "loaded") };
  const ui = await startUi(theirs, { env });
  await expect.poll(async () => (await ui.get(`/runs/${own.id}`)).text).toContain("you did not launch this run");
  expect(existsSync(env.LOADED)).toBe(false);
  await recipe(theirs, ["status", own.id, "--trust"], { env });
  expect(existsSync(env.LOADED)).toBe(true);
});

test("it leaves no temporary file behind", async () => {
  const [TMPDIR, project] = [folder(), loopProject()];
  const { id } = await json(project, ["run", "loop", "steps=300"]);
  const ui = await startUi(project, { env: { TMPDIR } });
  await ui.get(`/runs/${id}`);
  expect(readdirSync(TMPDIR)).toHaveLength(1);
  expect((await ui.stop()).exitCode).toBe(0);
  expect(readdirSync(TMPDIR)).toEqual([]);
});

test("the bundle that every command loads holds nothing of the view", () => {
  const holders = (words) =>
    ["cli.cjs", "ui.mjs"].filter((file) => readFileSync(join(root, "dist", file), "utf8").includes(words));
  for (const words of ["frame-ancestors", "Group by sweep", "visibilitychange", ".scatters"]) {
    expect(holders(words), words).toEqual(["ui.mjs"]);
  }
});
