// What the loop itself wrote down, and the promises that can be checked against that alone.
import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";

export class Journal {
  #entries = [];
  #offset = 0;
  /** The attempts that may begin before the newest checkpoint, because the events that told of it were destroyed. */
  mayGoBack = new Set();

  constructor(dir) {
    this.file = join(dir, "journal");
  }

  entries(type) {
    const bytes = existsSync(this.file) ? readFileSync(this.file) : Buffer.alloc(0);
    const end = bytes.lastIndexOf("\n") + 1;
    const lines = bytes.toString("utf8", this.#offset, end).split("\n").slice(0, -1);
    this.#entries.push(...lines.map((line) => JSON.parse(line)));
    this.#offset = end;
    return type ? this.#entries.filter((entry) => entry.type === type) : this.#entries;
  }

  /** `folder` is the run's folder, where it runs. */
  check(folder) {
    assert.deepEqual(this.entries("second writer"), [], "two workers of one rank were alive at once");
    let newest;
    for (const entry of this.entries()) {
      const { type, step, attempt } = entry;
      if (type === "saved" && entry.sound) newest = entry;
      if (type !== "start" || entry.rank !== 0) continue;
      if (this.mayGoBack.has(attempt)) newest = undefined;
      assert.ok(
        step >= (newest?.step ?? 0),
        `attempt ${attempt} began at step ${step}, after a save of ${newest?.step}`,
      );
      const announcement = join(folder, `attempts/${attempt}/resume.json`);
      const said = existsSync(announcement) ? JSON.parse(readFileSync(announcement, "utf8")).step : 0;
      assert.ok(step >= said, `attempt ${attempt} began at step ${step}, and was said to begin at ${said}`);
    }
    assert.ok(!newest || existsSync(join(folder, "checkpoints", newest.name)), "the newest checkpoint is gone");
  }

  checkResult(ranks) {
    const results = this.entries("done");
    assert.equal(results.length, ranks, "the run succeeded, although not every rank had done its work once");
    for (const { step, checksum } of results) {
      let unbroken = "";
      for (let each = 1; each <= step; each++)
        unbroken = createHash("sha256").update(`${unbroken} ${each}`).digest("hex");
      assert.equal(checksum, unbroken, "the result differs from an unbroken run's");
    }
  }
}
