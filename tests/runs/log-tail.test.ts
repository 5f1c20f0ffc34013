import { appendFileSync } from "node:fs";
import fc from "fast-check";
import { expect, test } from "vitest";
import { LONGEST_LINE_BYTES } from "../../src/base/lines.ts";
import { localHost } from "../../src/base/local-host.ts";
import { LogTail, logPath } from "../../src/runs/store/log-tail.ts";
import { folder } from "../support/cli.ts";

const tailOf = (text, host = localHost) => {
  const dir = folder({ "attempts/0/logs/rank-0.log": text });
  return { tail: new LogTail(host, dir, 0, [0]), file: logPath(dir, 0, 0) };
};

test("lines come whole, once and as they were written, wherever the writes are cut", async () => {
  const text = "héllo \x1b[31m模型\x1b[0m\n\nwindows\r\n10%\r50%\r100%\r\nno newline";
  const bytes = Buffer.from(text);
  const cuts = fc.uniqueArray(fc.nat(bytes.length), { maxLength: 12 });
  const property = fc.asyncProperty(cuts, async (points) => {
    const [{ tail, file }, pieces] = [tailOf(""), []];
    const sink = { write: (_, piece) => void pieces.push(piece.toString()) };
    const edges = [0, ...points.sort((a, b) => a - b), bytes.length];
    for (const [index, edge] of edges.slice(1).entries()) {
      appendFileSync(file, bytes.subarray(edges[index], edge));
      await tail.read(sink, false);
    }
    await tail.read(sink, true);
    expect(pieces.filter((piece) => !piece.endsWith("\n"))).toEqual([]);
    expect(pieces.join("")).toBe(`${text}\n`);
  });
  await fc.assert(property, { seed: 1, numRuns: 60 });
});

test("an endless line is handed over in bounded pieces, between characters, and nothing is lost", async () => {
  const [text, pieces] = ["模".repeat(LONGEST_LINE_BYTES + 1000), []];
  const { tail } = tailOf(text);
  const sink = { write: (_, piece) => void pieces.push(piece) };
  await tail.read(sink, false);
  expect(pieces.length).toBeGreaterThan(1);
  await tail.read(sink, true);
  expect(Math.max(...pieces.map(({ length }) => length))).toBeLessThan(LONGEST_LINE_BYTES + 8);
  expect(pieces.map((piece) => piece.toString().trimEnd()).join("") === text).toBe(true);
});

test("nothing more is read while the sink is busy, or once it has aborted", async () => {
  let reads = 0;
  const host = { read: (requests) => ++reads && localHost.read(requests) };
  const [gone, { tail }] = [new AbortController(), tailOf("line\n".repeat(1 << 20), host)];
  const write = () => new Promise((resolve) => setTimeout(() => resolve(gone.abort()), 20));
  await tail.read({ write, signal: gone.signal }, true);
  expect(reads).toBe(1);
});
