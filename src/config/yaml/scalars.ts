import { UsageError } from "../../base/errors.ts";
import { type Scalar, toFloat, toInteger } from "../values.ts";

const FLOAT = /^(?:[-+]?\d[\d_]*\.[\d_]*(?:[eE][-+]?\d+)?|[-+]?\d+(?:_\d+)*[eE][-+]?\d+|\.\d[\d_]*(?:[eE][-+]\d+)?)$/;
const INTEGER = /^([-+]?)(0b_*[01][01_]*|0x_*[\da-fA-F][\da-fA-F_]*|0[0-7_]*|[1-9][\d_]*)$/;

/** Unquoted YAML as OmegaConf reads it, except that `12:30:00` stays text instead of becoming 45000. */
export function readPlainScalar(text: string): Scalar {
  if (/^(?:~|null|Null|NULL|)$/.test(text)) return null;
  if (/^(?:yes|Yes|YES|true|True|TRUE|on|On|ON)$/.test(text)) return true;
  if (/^(?:no|No|NO|false|False|FALSE|off|Off|OFF)$/.test(text)) return false;
  if (FLOAT.test(text)) return toFloat(Number(text.replaceAll("_", "")));
  if (/^[-+]?\.(?:inf|Inf|INF)$/.test(text)) return text.startsWith("-") ? -Infinity : Infinity;
  if (/^\.(?:nan|NaN|NAN)$/.test(text)) return Number.NaN;
  const [, sign, spaced] = INTEGER.exec(text) ?? [];
  if (spaced === undefined) return text;
  const digits = spaced.replaceAll("_", "");
  if (/^0+[1-7]\d/.test(digits)) {
    const [octal, decimal] = [BigInt(`0o${digits}`), BigInt(digits)].map((number) => `${sign}${number}`);
    throw new UsageError(`${text} is ambiguous: Hydra reads it as octal. Write ${octal}, ${decimal} or "${text}"`);
  }
  return toInteger(sign === "-" ? -BigInt(digits) : BigInt(digits));
}
