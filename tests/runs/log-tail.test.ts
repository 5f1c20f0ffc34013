import { appendFileSync } from "node:fs";
import fc from "fast-check";
import { expect, test } from "vitest";
import { localHost } from "../../src/base/local-host.ts";
import { LogTail, logPath } from "../../src/runs/store/log-tail.ts";
import { folder } from "../support/cli.ts";

test("lines come whole and once, wherever the writes are cut, and a redrawn line as last drawn", async () => {
  const bytes = Buffer.from("héllo 模型\n\nwindows\r\n10%\r50%\r100%\r\nno newline");
  const cuts = fc.uniqueArray(fc.nat(bytes.length), { maxLength: 12 });
  const property = fc.asyncProperty(cuts, async (points) => {
    const dir = folder({ "attempts/0/logs/rank-0.log": "" });
    const [tail, lines] = [new LogTail(localHost, dir, 0, [0]), []];
    const edges = [0, ...points.sort((a, b) => a - b), bytes.length];
    for (const [index, edge] of edges.slice(1).entries()) {
      appendFileSync(logPath(dir, 0, 0), bytes.subarray(edges[index], edge));
      await tail.read((_, line) => lines.push(line), false);
    }
    await tail.read((_, line) => lines.push(line), true);
    expect(lines).toEqual(["héllo 模型", "", "windows", "100%", "no newline"]);
  });
  await fc.assert(property, { seed: 1, numRuns: 60 });
});
