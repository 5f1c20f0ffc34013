import { execa } from "execa";
import { expect, test } from "vitest";
import { root } from "../support/cli.ts";

test("a typo in a recipe or a layer is a type error, and references and functions are not", async () => {
  const { stdout, exitCode } = await execa("tsc", ["-p", "tests/fixtures/types"], {
    cwd: root,
    preferLocal: true,
    reject: false,
  });
  expect({ stdout, exitCode }).toEqual({ stdout: "", exitCode: 0 });
});
