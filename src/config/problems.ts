import { UsageError } from "../base/errors.ts";

/** A key as it stands, and what put it so. */
export interface Setting {
  path: string;
  value?: string | undefined;
  from?: string | undefined;
}

/** One thing wrong with a config. `path` may also be the text of an override that could not be applied. */
export interface Problem extends Setting {
  message: string;
  related?: Setting[] | undefined;
}

const MOST_SHOWN = 50;

/** All that is wrong with a config. */
export class ConfigError extends UsageError {
  constructor(
    subject: string,
    readonly problems: readonly Problem[],
  ) {
    const blocks = [...new Set(problems.map(problemText))];
    const more = blocks.length > MOST_SHOWN ? [`  ... and ${blocks.length - MOST_SHOWN} more`] : [];
    const heading = `${subject} has ${blocks.length === 1 ? "a problem" : `${blocks.length} problems`}`;
    super([heading, ...blocks.slice(0, MOST_SHOWN), ...more].join("\n\n"));
  }
}

function problemText(problem: Problem): string {
  const details = [...problem.message.split("\n"), ...(problem.related ?? []).map(settingText)];
  return [`  ${settingText(problem)}`, ...details].join("\n    ");
}

function settingText({ path, value, from }: Setting): string {
  return `${shorten(path)}${value === undefined ? "" : ` = ${shorten(value)}`}${from ? `  (${shorten(from)})` : ""}`;
}

function shorten(text: string): string {
  return text.length > 200 ? `${text.slice(0, 197)}...` : text;
}
