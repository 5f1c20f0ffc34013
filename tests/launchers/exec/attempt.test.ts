import { PassThrough } from "node:stream";
import { finished } from "node:stream/promises";
import { expect, test, vi } from "vitest";
import { drain } from "../../../launchers/exec/attempt.ts";

test("the last output is waited for as long as a slow disk holds it back", async () => {
  const source = Object.assign(new PassThrough().end("last words").pause(), { unref: vi.fn() });
  setTimeout(() => source.resume(), 1300);
  await drain([{ source, copied: finished(source) }]);
  expect(source.readableEnded).toBe(true);
});
