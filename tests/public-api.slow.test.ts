import { execa } from "execa";
import { expect, test } from "vitest";
import { devPython, root } from "./support/cli.ts";

// Programs depend on all of this. A line may be added to the file, or gain an optional argument, and none may leave.

test("the Python API is that on record", async () => {
  const { stdout } = await execa(devPython, ["tests/promises/list_python_api.py", "worker"], { cwd: root });
  await expect(`${stdout}\n`).toMatchFileSnapshot("fixtures/public/python.txt");
});
