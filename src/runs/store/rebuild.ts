import { statSync } from "node:fs";
import { basename, join, resolve } from "node:path";
import { RUN_FORMAT, type RunRecord } from "../../../schemas/run.ts";
import { hashFile } from "../../base/digest.ts";
import { unlessMissing } from "../../base/missing.ts";

/** A record for a run that has lost its own, and has no copy of it. It lets the run be shown, resumed and cleaned. */
export function rebuildRecord(dir: string, recipe: string): RunRecord {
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
    code_hash: unlessMissing(() => hashFile(join(dir, "code.tar"))) ?? "",
    partial: false,
    source: null,
    rebuilt: true,
  };
}
