import type { Command } from "commander";
import { stringifyJson } from "../../config/json.ts";
import { checkGoldenFiles, fileOf, openGoldenFiles, type Written, writeGoldenFiles } from "../../diff/golden-files.ts";
import { exitCodeOf } from "../../diff/report.ts";
import { nameOf } from "../../diff/variants.ts";
import * as library from "../../index.ts";
import { findProject } from "../../project/project.ts";
import { type FormatFlags, indented, printReport, withFormatOptions } from "../views/diff-view.ts";
import { dialog, print, printError } from "../views/terminal.ts";

export function define(command: Command): void {
  withFormatOptions(command)
    .argument("[recipes...]", "the names or paths of recipes; with none, all of the project's")
    .option("--check", "write nothing, and exit 1 with the diff if the golden plans are out of date")
    .action(async (names: string[], flags: FormatFlags & { check?: boolean }) => {
      const snapshots = await openGoldenFiles(findProject().dir, names, library);
      if (!flags.check) return printWritten(writeGoldenFiles(snapshots), flags);
      const report = checkGoldenFiles(snapshots);
      printReport(report, flags);
      process.exitCode = exitCodeOf(report, { exitCode: true });
      if (process.exitCode === 1)
        dialog.notice("If this is what you meant, run `recipe snapshot` and commit snapshots/.");
    });
}

function printWritten(
  { written, removed, unchanged, recordedBroken, refused }: Written,
  { format }: FormatFlags,
): void {
  const lines = [...written.map((file) => `wrote ${file}`), ...removed.map((file) => `removed ${file}`)];
  const tally = `${written.length} written, ${removed.length} removed, ${unchanged} unchanged.`;
  const broken = refused.map((variant) => ({ name: nameOf(variant), error: variant.error }));
  print(format === "json" ? stringifyJson({ written, removed, unchanged, broken }, 2) : [...lines, tally].join("\n"));
  for (const variant of recordedBroken) {
    dialog.notice(
      `note: ${nameOf(variant)} does not compile, and its golden plan says so:\n${indented(variant.error ?? "")}`,
    );
  }
  for (const variant of refused) {
    const advice = variant.option === undefined ? "" : ` If that is intended, delete ${fileOf(variant)} first.`;
    printError(`${nameOf(variant)} does not compile.${advice}\n${indented(variant.error ?? "")}`);
  }
  if (refused.length > 0) process.exitCode = 2;
}
