// This page needs Python and the type checker. To write it again: npx vitest run tests/docs/reference -u
import { expect, test } from "vitest";
import { libraryPage } from "./reference/library.ts";

test("library.md is what the source says", async () => {
  await expect(await libraryPage()).toMatchFileSnapshot("../../docs/reference/library.md");
});
