import { lstatSync } from "node:fs";
import { basename, extname } from "node:path";
import { readRange } from "../../base/local-host.ts";

const DOTENV = /^\.env(rc)?([._-].+)?$|\.env$/;
const DOTENV_EXAMPLE = /(^|\.|^\.env(rc)?[_-](.*[_-])?)(example|sample|template|dist)(\.|$)/;
const KEY_NAME = /^id_(rsa|dsa|ecdsa|ed25519)(_sk)?$|\.(p12|pfx|ppk)$/;
const LOGIN_FILE = /\/([._]netrc|\.git-credentials|\.pypirc|\.pgpass|\.aws\/credentials)$/;
const BACKUP_ENDING = /(~|\.(bak|backup|old|orig|save))+$/;
/** In files with these endings a key may come after other text, such as a certificate. Source code may only quote one. */
const MAY_HOLD_KEY = ["", ".pem", ".key", ".p8", ".asc", ".json"];
const LARGEST_KEY_BYTES = 32_768;
const KEY_ANYWHERE = /(^|"private_key":\s*")-----BEGIN [A-Z ]*PRIVATE KEY/m;
const KEY_FIRST_LINE = /^\s*(-----BEGIN [A-Z ]*PRIVATE KEY|---- BEGIN SSH2 [A-Z ]*PRIVATE KEY|PuTTY-User-Key-File-)/;

/**
 * Whether a file is a `.env` file, a file of passwords or a private key, or a backup of one. A symbolic link is none of
 * these, since only its target's path is recorded. To save time, few of the files that git tracks are opened.
 */
export function looksLikeSecret(file: string, isTracked: boolean): boolean {
  const original = file.toLowerCase().replace(BACKUP_ENDING, "");
  const name = basename(original);
  const hasSecretName =
    KEY_NAME.test(name) || LOGIN_FILE.test(original) || (DOTENV.test(name) && !DOTENV_EXAMPLE.test(name));
  const mayHoldKey = MAY_HOLD_KEY.includes(extname(name));
  if (isTracked && !hasSecretName && !mayHoldKey) return false;
  const stats = lstatSync(file);
  if (!stats.isFile()) return false;
  if (hasSecretName) return true;
  if (stats.size > LARGEST_KEY_BYTES) return false;
  const text = String(readRange({ path: file, length: mayHoldKey ? LARGEST_KEY_BYTES : 256 }));
  return KEY_FIRST_LINE.test(text) || (mayHoldKey && KEY_ANYWHERE.test(text));
}
