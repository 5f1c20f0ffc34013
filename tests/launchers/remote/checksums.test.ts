import { linkSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { Connection } from "../../../launchers/remote/ssh/connection.ts";
import { remoteHost } from "../../../launchers/remote/ssh/host.ts";
import { localHost } from "../../../src/base/local-host.ts";
import { folder } from "../../support/cli.ts";

const dir = folder({ "it's $(a)\nfile": "123456789", empty: "", large: "a".repeat(3_000_000) });
linkSync(join(dir, "large"), join(dir, "twin"));
const paths = ["it's $(a)\nfile", "absent", "empty", "large", "twin"].map((name) => join(dir, name));
// The first is CRC-32's published check value, and the last two are what Python's zlib gives.
const sums = ["cbf43926", undefined, "00000000", "dcb277ea", "dcb277ea"];

test("this machine works out the CRC-32 of files", async () => {
  expect(await localHost.checksums(paths)).toEqual(sums);
});

test.each([true, false])("a login node works out the same (with Python: %s)", async (hasPython) => {
  const tools = folder();
  if (!hasPython) symlinkSync("/bin/false", join(tools, "python3"));
  const connection = new Connection("here", undefined, { notice() {} });
  const output = (task, script) => connection.output(task, `PATH=${tools}:$PATH\n${script}`);
  expect(await remoteHost({ output }).checksums(paths)).toEqual(sums);
  await connection.close();
});
