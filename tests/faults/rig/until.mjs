import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";

/** Polls until `probe` gives something truthy, and returns that. */
export async function until(probe, what, { seconds = 90, milliseconds = 50 } = {}) {
  for (const deadline = Date.now() + seconds * 1000; ; await sleep(milliseconds)) {
    const found = await probe();
    if (found) return found;
    assert.ok(Date.now() < deadline, `gave up waiting for ${what}`);
  }
}

/** Like `Promise.all`, but nothing is still going on when it rejects. */
export async function all(promises) {
  await Promise.allSettled(promises);
  return Promise.all(promises);
}
