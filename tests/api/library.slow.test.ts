import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { loopProject } from "../support/runs.ts";
import { program } from "./project.ts";

test("a failed run gives its evidence, and can be resumed, launched again and listed", async () => {
  const { failed, resumed, again, listed, refused } = await program(
    loopProject(),
    `const run = await launch(compile(loop, ["crash_at=2"]));
     const failed = await run.wait();
     const refused = await run.resume(["lr=2"]).catch((error) => error.message);
     const resumed = await (await run.resume(["crash_at=0"])).wait();
     const again = await (await run.rerun()).wait();
     return { failed, resumed, again, refused, listed: [await listRuns(), await listRuns({ state: ["failed"] })] };`,
  );
  expect(failed.evidence.traceback).toContain("ValueError: the loop broke");
  expect(readFileSync(failed.evidence.log, "utf8")).toContain("hello from 0 in attempt 0");
  expect(refused).toContain("would alter the results");
  expect(resumed).toMatchObject({ id: failed.id, state: "succeeded", attempt: 1, step: 3 });
  expect(resumed).not.toHaveProperty("evidence");
  expect(again).toMatchObject({ state: "failed", attempt: 0, step: 1 });
  expect(listed.map((runs) => runs.map(({ id }) => id))).toEqual([[again.id, failed.id], [again.id]]);
});

test("follow gives each event once, across a restart, and ends with the run", async () => {
  const steps = await program(
    loopProject(),
    `const plan = compile(loop, ["steps=4", "pause=0.05", "crash_at=3", "bad_attempts=1", "launcher.max_restarts=1"]);
     const steps = [];
     for await (const { attempt, event } of (await launch(plan, { detach: true })).follow()) {
       if (event.type === "step") steps.push(attempt + ":" + event.step);
     }
     return steps;`,
  );
  expect(steps).toEqual(["0:1", "0:2", "1:3", "1:4"]);
});

test("follow is live, an abort leaves the run going, and cancel ends it", async () => {
  const states = await program(
    loopProject(),
    `const run = await launch(compile(loop, ["steps=1000000", "pause=0.05"]));
     const enough = new AbortController();
     for await (const { event } of run.follow({ signal: enough.signal })) if (event.step === 2) enough.abort();
     return [(await run.status()).state, (await run.cancel()).state];`,
  );
  expect(states).toEqual(["running", "cancelled"]);
});

test("a sweep is launched, opened, resumed where it failed, and waited for by a later run", async () => {
  const result = await program(
    loopProject(),
    `const states = (statuses) => statuses.map(({ state, attempt }) => state + " " + attempt);
     const sweep = await launchSweep(loop, ["crash_at=0,2"], { maxParallel: 2 });
     const first = states(await sweep.wait());
     const refused = await launch(compile(loop), { after: [sweep] }).catch((error) => error.message);
     const resumed = await (await openSweep(sweep.id)).resume(["crash_at=0"], { failed: true });
     const child = await (await launch(compile(loop), { after: [resumed] })).wait();
     const invalid = await launchSweep(loop, ["lr=1,2"], { maxParallel: 0 }).catch((error) => error.message);
     return { first, refused, second: states(await resumed.status()), child: child.state, invalid };`,
  );
  expect(result).toEqual({
    first: ["succeeded 0", "failed 0"],
    refused: expect.stringMatching(/-1: that run has not succeeded \(failed/),
    second: ["succeeded 0", "succeeded 1"],
    child: "succeeded",
    invalid: "maxParallel is 0. Give a whole number, 1 or more.",
  });
});

test("an error while following a run that nobody waits for does not end the program", async () => {
  const dir = loopProject();
  const result = await program(
    dir,
    `const { mkdirSync } = await import("node:fs");
     const run = await launch(compile(loop, ["steps=40", "pause=0.05"]), { runDir: "r" });
     // The run's end cannot be judged, since reading this as an event file fails.
     mkdirSync(run.dir + "/attempts/0/events/rank-1.jsonl", { recursive: true });
     return "returned";`,
  );
  expect(result).toBe("returned");
  expect(existsSync(join(dir, "r/attempts/0/exit.json"))).toBe(true);
});
