import { readFileSync } from "node:fs";
import * as z from "zod";
import { codeOf, messageOf, UsageError } from "../../base/errors.ts";
import { replaceFile } from "../../base/replace-file.ts";
import type { Durability } from "../../base/sync-to-disk.ts";
import { parseJson, stringifyJson } from "../../config/json.ts";

/** Reads one of a run's JSON files. Undefined if it does not exist. */
export function readRecord<T>(file: string, schema: z.ZodType<T>): T | undefined {
  try {
    return schema.parse(parseJson(readFileSync(file, "utf8")));
  } catch (error) {
    if (codeOf(error) === "ENOENT") return undefined;
    if (codeOf(error) !== undefined) throw error;
    throw new UsageError(`${file} cannot be read: ${describeFault(error)}`);
  }
}

export function writeRecord(file: string, record: unknown, durability?: Durability): void {
  replaceFile(file, recordText(record), durability);
}

export function recordText(record: unknown): string {
  return `${stringifyJson(record, 2)}\n`;
}

/** A parser's or a schema's complaint, on one line. */
export function describeFault(error: unknown): string {
  if (!(error instanceof z.ZodError)) return messageOf(error);
  return error.issues.map(({ path, message }) => (path.length ? `${path.join(".")}: ${message}` : message)).join("; ");
}
