import { randomUUID } from "node:crypto";
import { readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import * as z from "zod";
import { codeOf, messageOf, UsageError } from "../config/errors.ts";
import { parseJson, stringifyJson } from "../config/json.ts";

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

export function writeRecord(file: string, record: unknown): void {
  replaceFile(file, recordText(record));
}

/** Readers see the old content or the new, never a part. write-file-atomic's signal hooks cost a large sweep 0.6 s. */
export function replaceFile(file: string, content: string | Buffer): void {
  const draft = `${file}.${randomUUID()}`;
  try {
    writeFileSync(draft, content);
    renameSync(draft, file);
  } catch (error) {
    rmSync(draft, { force: true });
    throw error;
  }
}

export function recordText(record: unknown): string {
  return `${stringifyJson(record, 2)}\n`;
}

/** A parser's or a schema's complaint, on one line. */
export function describeFault(error: unknown): string {
  if (!(error instanceof z.ZodError)) return messageOf(error);
  return error.issues.map(({ path, message }) => (path.length ? `${path.join(".")}: ${message}` : message)).join("; ");
}
