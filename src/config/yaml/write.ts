import { type Path, pathText } from "../paths.ts";
import { floatText, isInteger, isNumeric, isRecord } from "../values.ts";

/**
 * YAML that PyYAML and OmegaConf read back with the same values and types. Libraries write for YAML 1.2, where
 * `1e-08`, `no` and `12:30:00` mean something else, so text is quoted unless it is plainly a word or a path.
 */
export function yamlText(value: unknown, integerKeys: readonly Path[] = []): string {
  const lines = yamlLines(value, new Set(integerKeys.map(pathText)));
  return lines.map((line) => `${line.text}\n`).join("");
}

export interface YamlLine {
  text: string;
  /** The key whose value is on this line, if one is. */
  path?: string[];
}

export function yamlLines(value: unknown, integerKeys: ReadonlySet<string>, path: string[] = []): YamlLine[] {
  const flow = inline(value);
  if (flow !== undefined) return [{ text: flow, path }];
  const indent = (line: YamlLine, by = "  "): YamlLine => ({ ...line, text: by + line.text });
  return Object.entries(value as object).flatMap(([key, item]) => {
    const lines = yamlLines(item, integerKeys, [...path, key]);
    if (Array.isArray(value)) return lines.map((line, index) => indent(line, index === 0 ? "- " : "  "));
    const label = `${integerKeys.has(pathText([...path, key])) ? key : scalarText(key)}:`;
    if (inline(item) !== undefined) return lines.map((line) => indent(line, `${label} `));
    return [{ text: label }, ...lines.map((line) => indent(line))];
  });
}

/** The value on one line: a scalar, an empty mapping, or a short list of scalars. */
function inline(value: unknown): string | undefined {
  if (isRecord(value)) return Object.keys(value).length === 0 ? "{}" : undefined;
  if (!Array.isArray(value)) return scalarText(value);
  if (value.length > 20 || value.some((item) => isRecord(item) || Array.isArray(item))) return undefined;
  const text = `[${value.map(scalarText).join(", ")}]`;
  return text.length <= 60 ? text : undefined;
}

function scalarText(value: unknown): string {
  if (isInteger(value)) return String(value);
  if (isNumeric(value))
    return floatText(Number(value))
      .replace(/^(-?\d)e/, "$1.0e")
      .replace(/inf|nan/, ".$&");
  if (typeof value !== "string") return String(value);
  if (/^[A-Za-z_/][\w./-]*$/.test(value) && !/^(y|n|yes|no|on|off|true|false|null)$/i.test(value)) return value;
  // PyYAML refuses these characters raw, or takes them as line breaks.
  const escaped = (character: string) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return JSON.stringify(value).replace(/[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]/g, escaped);
}
