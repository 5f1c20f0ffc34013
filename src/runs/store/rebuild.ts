import { createHash } from "node:crypto";
import { readFileSync, statSync } from "node:fs";
import { basename, join, resolve } from "node:path";
import { RUN_FORMAT, type RunRecord } from "../../../schemas/run.ts";
import { unlessMissing } from "../../base/missing.ts";

/** A record for a run that has lost its own, and has no copy of it. It lets the run be shown, resumed and cleaned. */
export function rebuildRecord(dir: string, recipe: string): RunRecord {
  const code = unlessMissing(() => readFileSync(join(dir, "code.tar")));
  return {
    format: RUN_FORMAT,
    id: basename(dir),
    recipe,
    created: statSync(join(dir, "attempts")).mtimeMs / 1000,
    sweep: null,
    launcher: { kind: "local", place: "local" },
    project: resolve(dir, "../../.."),
    commit: null,
    dirty: false,
    code_hash: createHash("sha256")
      .update(code ?? "")
      .digest("hex"),
    partial: false,
    source: null,
    rebuilt: true,
  };
}
