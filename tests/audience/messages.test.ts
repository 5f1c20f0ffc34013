import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { deliver } from "../../src/audience/notify/deliver.ts";
import { payloadOf } from "../../src/audience/notify/payload.ts";
import { masked } from "../../src/audience/site.ts";
import { openWorkspace } from "../../src/project/settings.ts";
import { freshWatchdog, isUnusuallySilent, noteEvent } from "../../src/supervisor/watchdog.ts";
import { folder } from "../support/cli.ts";
import { webhook } from "./webhook.ts";

test("whatever a run says, it fits in a Discord message, stays in its block of code, and mentions nobody", () => {
  const pieces = ["@everyone", "@here", "<!channel>", "<@U1>", "<#C1>", "`", "```", "&", "\n", "😀", "x".repeat(300)];
  const words = fc.array(fc.constantFrom(...pieces), { maxLength: 60, size: "max" }).map((all) => all.join(""));
  const property = fc.property(words, words, fc.array(words, { maxLength: 12 }), (recipe, cause, lines) => {
    const own = { id: "1", event: "failed", step: 1, headline: "h".repeat(130), advice: ["a".repeat(300)] };
    const { text, content, allowed_mentions } = JSON.parse(payloadOf({ ...own, recipe, cause, lines }, String));
    expect(content.length).toBeLessThanOrEqual(2000);
    expect(content.isWellFormed()).toBe(true);
    expect(content).not.toMatch(/@\w|<[!#]/);
    expect(text).not.toMatch(/[<>]/);
    expect(content.split("```").length).toBe(cause || lines.some(Boolean) ? 3 : 1);
    expect(allowed_mentions).toEqual({ parse: [] });
  });
  fc.assert(property, { seed: 1, numRuns: 300 });
});

test("a secret is hidden as it is, escaped, and as the path of a URL", () => {
  const env = { HOOK: "https://example.invalid/services/T0/token\n", KEY: 'a"b c', SLASHED: "k/e+y!", EMPTY: "" };
  const text =
    'https://example.invalid/services/T0/token with url: /services/T0/token, a"b c a\\"b c a%22b%20c k/e%2By%21';
  expect(masked(text, ["HOOK", "KEY", "SLASHED", "EMPTY", "UNSET"], env)).toBe("*** with url: ***, *** *** *** ***");
});

describe.concurrent("delivery", () => {
  const post = (url) => deliver({ webhook_env: "HOOK" }, "{}", { dir: ".", env: { HOOK: url } });

  test.for([
    ["a busy server is asked again", (count) => (count < 2 ? 429 : 204), 2, undefined],
    ["a broken one three times", () => 500, 3, "the server answered with HTTP 500, in the last of 3 tries"],
    ["a refusal is final", () => 404, 1, "the server answered with HTTP 404"],
    ["what may have been posted is not repeated", () => "drop", 1, "the server took it and gave no answer"],
    ["nor after a hang", () => "hang", 1, "the server took it and gave no answer in 5 s"],
  ])("%s", async ([, answer, requests, reason], context) => {
    const { url, received } = await webhook(context, answer);
    expect([await post(url), received.length]).toEqual([reason, requests]);
  });

  test("a URL that is missing, malformed or unreachable is not repeated in the reason", async (context) => {
    const { url, close } = await webhook(context);
    close();
    expect(await Promise.all([undefined, "hooks.invalid/secret", url].map(post))).toEqual([
      "HOOK is not set",
      "HOOK does not hold an http or https URL",
      "the server could not be reached (ECONNREFUSED), in the last of 3 tries",
    ]);
  });

  test("a command's failure is named", async () => {
    const dir = folder({ "plain.sh": "" });
    const run = (command) => deliver({ command }, "{}", { dir, env: process.env });
    expect(await Promise.all([["true"], ["sh", "-c", "exit 4"], ["./plain.sh"], ["./gone.sh"]].map(run))).toEqual([
      undefined,
      "it exited with code 4",
      "it is not executable: run chmod +x on it",
      `it was not found from ${dir}`,
    ]);
  });
});

test.each([
  ["a quick run", 20, 1, false, 60],
  ["a run with slow steps", 20, 30, true, 300],
  ["a run that has yet to save", 600, 1, false, 599],
  ["one that has trained for long without a save", 5000, 1, false, 1800],
  ["the same after a save", 5000, 1, true, 60],
  ["a run that is compiling its first step", 0, 1, false, 1800],
])("the silence after which %s seems to hang", (_, steps, pause, saves, seconds) => {
  const types = ["train_start", ...Array(steps).fill("step"), ...(saves ? ["checkpoint"] : [])];
  const dog = types.reduce((state, type, at) => noteEvent(state, { type, time: at * pause }, "this"), freshWatchdog);
  const after = (silentSeconds) => isUnusuallySilent({ ...dog, silentSeconds });
  expect([after(seconds - 1), after(seconds)]).toEqual([false, true]);
});

describe("the settings", () => {
  const open = (text) => openWorkspace({ dir: folder({ "recipe.yaml": text }), hasProjectRoot: true });

  test("are read as they were typed", async () => {
    const { settings } = await open(
      "\ufeffnotify:\r\n  - on: [failed]\r\n    command: [sleep, 1.50, yes]\r\ntrackers: [{ kind: mlflow, experiment: 2024.10 }]\r\n",
    );
    expect(settings.notify).toEqual([{ on: ["failed"], command: ["sleep", "1.50", "yes"] }]);
    expect(settings.trackers).toEqual([{ kind: "mlflow", experiment: "2024.10" }]);
  });

  test.each([
    ["notify: [{ on: [crashed], webhook_env: A }]", "notify.0.on.0: write a list such as [failed, stalled], of any of"],
    ["notify: [{ on: [failed] }]", "give either webhook_env or command"],
    ["notify: [{ on: [failed], webhook: A }]", "webhook_env"],
    ["notify: [{ on: [failed], webhook_env: 'https://x/hunter2' }]", "never the secret itself"],
    ["notify: [{ on: [failed], command: ./done.sh }]", "as a list, such as [./done.sh, --quiet]"],
    ["trackers: [{ kind: comet }]", "write kind: mlflow, wandb or tensorboard"],
    ["trackers: [{ kind: mlflow, experimnt: a }]", "Did you mean experiment"],
    ["trackers: [{ kind: mlflow, uri: 'https://me:hunter2@x' }]", "every run would store this password"],
    ["trackers: [{ kind: mlflow, uri: '127.0.0.1:5000' }]", "write the whole address"],
    ["trackers: [{ kind: wandb, project: team/llama }]", "A team's name goes in entity"],
  ])("refuse %s", async (text, advice) => {
    const { message } = await open(text).catch((error) => error);
    expect(message).toContain("recipe.yaml:1");
    expect(message).toContain(advice);
    expect(message).not.toContain("hunter2");
  });
});
