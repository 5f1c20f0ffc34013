import { statSync, writeFileSync } from "node:fs";
import { dirname, resolve } from "node:path";
import type { Command } from "commander";
import type { Status } from "../../../schemas/run.ts";
import { askStatuses, type Session } from "../../api/session.ts";
import { isRecipeError, UsageError } from "../../base/errors.ts";
import { readRange } from "../../base/local-host.ts";
import { makeFolder } from "../../base/make-folder.ts";
import { isPrivateFolder, makePrivate } from "../../base/privacy.ts";
import { stringifyJson } from "../../config/json.ts";
import { isLive } from "../../runs/judging/follow.ts";
import { findRuns } from "../../runs/store/find.ts";
import type { RunFolder } from "../../runs/store/folder.ts";
import { openSession, withTrustOption } from "../args/run-arguments.ts";
import { dialog, print } from "../views/terminal.ts";

export function define(command: Command): void {
  withTrustOption(command)
    .argument(
      "<runs...>",
      "runs, sweeps, searches or pipelines: for each, its id, a unique prefix of the id, its folder, or `latest`",
    )
    .option("--to <file>", "the file to write (default: report-ID.html)")
    .option("--json", "print the file's path and the runs' ids as JSON")
    .action(async (names: string[], flags: { to?: string; json?: boolean; trust?: boolean }) => {
      const session = await openSession(flags);
      const found = names.map((name) => findRuns(session.workspace, name));
      const file = flags.to ?? `report-${(found[0]?.sweep ?? found[0]?.runs[0]?.id)?.replaceAll("/", "_")}.html`;
      const existing = statSync(resolve(file), { throwIfNoEntry: false });
      if (file.endsWith("/") || existing?.isDirectory()) {
        throw new UsageError(`--to ${file} is a folder. Name a file, such as report.html.`);
      }
      if (existing?.isFile() && existing.size > 0 && !isReport(file)) {
        throw new UsageError(`${file} exists and is not a report, so it was left alone. Name another file with --to.`);
      }

      const byFolder = new Map<string, { run: RunFolder; status: Status | undefined }>();
      for (const { runs } of found) {
        const statuses = await statusesOf(runs, session);
        for (const [index, run] of runs.entries()) byFolder.set(run.dir, { run, status: statuses[index] });
      }
      const reported = [...byFolder.values()].sort(
        ({ run: a }, { run: b }) => a.record.created - b.record.created || a.id.localeCompare(b.id, "en", NUMERIC),
      );
      const page = (await import("../../web/report/page.ts")).reportPage(reported);
      makeFolder(dirname(file));
      const isPrivate = reported.some(({ run }) => isPrivateFolder(run.dir));
      if (isPrivate && existing?.isFile()) makePrivate(file);
      writeFileSync(file, page, { mode: isPrivate ? 0o600 : 0o666 });
      print(flags.json ? stringifyJson({ file: resolve(file), runs: reported.map(({ run }) => run.id) }, 2) : file);
    });
}

const NUMERIC = { numeric: true };

/** How the reports of every version begin. */
const REPORT_START = /^<!doctype html>\n.*content="default-src 'none';.*<title>[^<]*: (run |sweep |\d+ runs)/s;

function isReport(path: string): boolean {
  return REPORT_START.test(String(readRange({ path, length: 4096 })));
}

/** The events of a cluster's run are mirrored here, so it is still reported when the cluster cannot be asked. */
async function statusesOf(runs: readonly RunFolder[], session: Session): Promise<(Status | undefined)[]> {
  try {
    return await askStatuses(session, runs);
  } catch (error) {
    if (!isRecipeError(error)) throw error;
    dialog.notice(`warning: the report shows what was last known here: ${error.message}`);
    return runs.map((run) => {
      const status = run.storedStatus();
      return status && isLive(status.state) ? { ...status, state: "unknown", message: error.message } : status;
    });
  }
}
