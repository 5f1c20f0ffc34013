import { lstatSync, readFileSync } from "node:fs";
import { basename, extname } from "node:path";

const DOTENV = /^\.env(rc)?(\..+)?$|\.env$/;
const DOTENV_EXAMPLE = /(^|\.)(example|sample|template|dist)(\.|$)/;
const KEY_NAME = /^id_(rsa|dsa|ecdsa|ed25519)(_sk)?$|\.(p12|pfx|ppk)$/;
/** A key can have any name, so small files with these endings are opened. */
const MAY_HOLD_KEY = ["", ".pem", ".key", ".p8", ".asc", ".json"];
const LARGEST_KEY_BYTES = 32_768;
const KEY_TEXT = /(^|"private_key":\s*")-----BEGIN [A-Z ]*PRIVATE KEY/m;

/** Whether a file is a `.env` file or a private key. A symbolic link is neither, since only its target's path is recorded. */
export function looksLikeSecret(file: string): boolean {
  const name = basename(file);
  const hasSecretName = KEY_NAME.test(name) || (DOTENV.test(name) && !DOTENV_EXAMPLE.test(name));
  if (!hasSecretName && !MAY_HOLD_KEY.includes(extname(name))) return false;
  const stats = lstatSync(file);
  if (!stats.isFile()) return false;
  return hasSecretName || (stats.size <= LARGEST_KEY_BYTES && KEY_TEXT.test(readFileSync(file, "latin1")));
}
