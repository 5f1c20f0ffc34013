import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { describe, expect, test, vi } from "vitest";
import { flowOf } from "../pipeline/support.ts";
import { bowlProject, searching } from "../search/bowl.ts";
import { folder, recipe, until } from "../support/cli.ts";
import { endless, loopProject, status, stepping } from "../support/runs.ts";
import { notifying, webhook } from "./webhook.ts";

vi.setConfig({ maxConcurrency: 2 });

const SHELL = `import { command, defineRecipe, secret } from "recipe-run";
export default defineRecipe({
  task: command(["sh", "-c", "\${line}"]), config: { line: "" }, launcher: { env: { TOKEN: secret("TOKEN") } },
});`;

describe.concurrent("notifications", () => {
  test("tell of a restart and a failure once, with the rank, the traceback and the next command", async (context) => {
    const { env, received, events } = await webhook(context);
    const cwd = loopProject(notifying());
    const args = ["launcher.nproc_per_node=2", "launcher.max_restarts=1", "crash_at=1", "bad_rank=1", "hang_at=1"];
    expect((await recipe(cwd, ["run", "loop", ...args], { env })).exitCode).toBe(1);
    const { id, warnings, dir } = await status(cwd);
    expect([events(), warnings]).toEqual([["started", "requeued", "failed"], []]);
    expect(received[1]).toMatchObject({ id, recipe: "loop" });
    expect(received[1].content).toMatch(
      /rank 1 failed: ValueError: the loop broke\nTraceback.*loop\.py.*raise ValueError/s,
    );
    expect(received[2].content).toContain(`recipe logs ${id} --rank 1`);

    for (const command of ["status", "verify", "report", "logs"]) await recipe(cwd, [command, id], { env });
    expect(received).toHaveLength(3);
    expect((await execa("grep", ["-r", "very-secret-token", dir], { reject: false })).stdout).toBe("");
  });

  test("hide secrets in the end of a log, and follow today's settings after a resume", async (context) => {
    const hook = await webhook(context);
    const cwd = folder({ ...notifying("[failed]"), "recipes/shell.ts": SHELL });
    const env = { ...hook.env, TOKEN: "hunter2" };
    await recipe(cwd, ["run", "shell", `line='echo "@everyone $TOKEN $HOOK"; exit 3'`], { env });
    const [{ id, content }] = hook.received;
    expect(content).toContain("rank 0 exited with code 3\n@\u200beveryone *** ***\n");
    expect(content).toContain(`\`recipe logs ${id} --rank 0\`, and continue with \`recipe resume ${id}\``);

    writeFileSync(join(cwd, "recipe.yaml"), "notify: [{ on: [failed], command: [sh, -c, 'cat >heard']}]");
    await recipe(cwd, ["resume", id], { env });
    expect(JSON.parse(readFileSync(join(cwd, "heard"), "utf8"))).toMatchObject({ id, event: "failed", step: 0 });
    expect(hook.received).toHaveLength(1);
  });

  test("arrive from a detached run that is cancelled, and from one that its stall_timeout ends", async (context) => {
    const { env, events } = await webhook(context);
    const cwd = loopProject(notifying("[cancelled, stalled, failed]"));
    await recipe(cwd, ["run", "loop", ...endless, "--detach"], { env });
    await stepping((await status(cwd)).dir);
    await recipe(cwd, ["cancel", "latest"]);
    await until(() => events().length > 0);
    await recipe(cwd, ["run", "loop", "hang_at=2", "launcher.stall_timeout=2"], { env });
    expect(events()).toEqual(["cancelled", "stalled", "failed"]);
  });

  test("that hang or have no URL harm no run, and show in its status", async (context) => {
    const { env } = await webhook(context, () => "hang");
    const cwd = loopProject(notifying("[succeeded]"));
    const warning = 'the notification "succeeded" to HOOK was not delivered:';
    const hung = await recipe(cwd, ["run", "loop"], { env });
    expect([hung.exitCode, hung.stderr]).toEqual([0, expect.stringContaining(warning)]);
    expect(await status(cwd)).toMatchObject({
      state: "succeeded",
      warnings: [`${warning} the server took it and gave no answer in 5 s`],
    });

    const unset = await recipe(cwd, ["run", "loop", "-m", "lr=1,2"]);
    expect([unset.exitCode, unset.stderr]).toEqual([0, expect.stringContaining("needs HOOK, which is not set")]);
    expect((await recipe(cwd, ["status", "latest"])).stdout).toContain(`warning: ${warning} HOOK is not set`);
  });

  test("of a sweep are its start, its first failure and one summary, and again after a resume", async (context) => {
    const { env, received, events } = await webhook(context);
    const cwd = loopProject(notifying());
    const points = ["crash_at=1,2,3,0", "lr=1,2", "bad_attempts=1", "--max-parallel", "8"];
    await recipe(cwd, ["run", "loop", "-m", ...points], { env });
    const { id } = await status(cwd);
    expect(events().toSorted()).toEqual(["failed", "failed", "started"]);
    const summary = received.find((message) => message.id === id);
    expect(summary.content).toContain(`sweep ${id} has ended: 6 failed, 2 succeeded.`);
    expect(summary.content).toContain("crash_at=1 lr=1 failed: rank 0 failed: ValueError: the loop broke");

    received.length = 0;
    await recipe(cwd, ["resume", id, "--max-parallel", "6"], { env });
    expect(events().toSorted()).toEqual(["started", "succeeded"]);
  });

  test("of a pipeline are its first failure and one summary", async (context) => {
    const { env, received } = await webhook(context);
    const stage = (line) => `defineRecipe({ task: command(["sh", "-c", "${line}"]), config: { parent: "" } })`;
    const stages = `good: ${stage("true")}, bad: ${stage("test -e $GATE")},
      child: ${stage("true")}.with({ parent: "\${stage:bad.dir}" }),`;
    const cwd = folder({ ...notifying("[failed, cancelled, succeeded]"), "recipes/flow.ts": flowOf(stages) });
    await recipe(cwd, ["run", "flow"], { env: { ...env, GATE: "/no/such/file" } });
    const { id } = await status(cwd);
    await until(() => received.length >= 2);
    const summary = received.find((message) => message.id === id);
    expect(summary.content).toMatch(/has ended: 1 succeeded, 1 failed, 1 cancelled\.\n```\nbad failed: rank 0 exited/);

    await recipe(cwd, ["resume", id], { env: { ...env, GATE: "/" } });
    await until(() => received.length >= 3);
    expect(received.slice(2)).toMatchObject([{ id, event: "succeeded", recipe: "flow" }]);
  });

  test("of a search are its first failure and one summary with the best trial", async (context) => {
    const { env, received, events } = await webhook(context);
    const cwd = bowlProject(notifying("[failed, succeeded]"));
    await recipe(cwd, searching(6, "crash_above=0.35"), { env });
    const { id, best, runs } = await status(cwd);
    expect(runs.filter(({ state }) => state === "failed").length).toBeGreaterThan(1);
    await until(() => received.length >= 2);
    expect(events().toSorted()).toEqual(["failed", "succeeded"]);
    expect(received.find((message) => message.id === id).content).toContain(`The best is ${best.overrides[0]}, with`);
  });

  test("are tried by doctor, and never sent by a rehearsal", async (context) => {
    const { env, events } = await webhook(context, (count) => (count === 1 ? 200 : 403));
    const cwd = loopProject(notifying());
    expect(await recipe(cwd, ["doctor", "--notify"], { env })).toMatchObject({ exitCode: 0 });
    const refused = await recipe(cwd, ["doctor", "--notify"], { env });
    expect(refused).toMatchObject({ exitCode: 3, stdout: expect.stringContaining("HTTP 403") });
    expect((await recipe(cwd, ["rehearse", "loop", "steps=12"], { env })).stderr).toContain("Running them again");
    expect(events()).toEqual(["trial", "trial"]);
  });
});
