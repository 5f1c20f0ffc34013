import { createHash, createHmac, randomBytes } from "node:crypto";
import { appendFileSync, existsSync, readFileSync } from "node:fs";
import { dirname } from "node:path";
import type { Dialog } from "../../../src/base/dialog.ts";
import { EnvironmentError } from "../../../src/base/errors.ts";
import { makeFolder } from "../../../src/base/make-folder.ts";
import { shellQuote } from "../../../src/base/shell.ts";
import type { HostConfig } from "./config.ts";

interface KnownKey {
  marker: string | undefined;
  type: string;
  key: string;
  file: string;
  line: number;
}

/** Throws unless the key is on file, or is new and accepted. No setting lets a changed key through. */
export async function verifyHostKey(host: HostConfig, blob: Buffer, dialog: Dialog): Promise<void> {
  const name = nameOnFile(host);
  const key = blob.toString("base64");
  const type = blob.toString("latin1", 4, 4 + blob.readUInt32BE(0));
  const fingerprint = `${type} SHA256:${createHash("sha256").update(blob).digest("base64").replace(/=+$/, "")}`;
  const known = knownKeys(host);
  const revoked = known.find((entry) => entry.marker === "@revoked" && entry.key === key);
  if (revoked) throw new EnvironmentError(`the host key of ${name} is revoked (${revoked.file}:${revoked.line})`);

  const trusted = known.filter((entry) => !entry.marker);
  if (trusted.some((entry) => entry.key === key)) return;
  if (trusted[0]) {
    const { file, line } = trusted[0];
    throw new EnvironmentError(
      `the host key of ${name} has changed: it is now ${fingerprint}, which is not the one in ${file}:${line}.\n` +
        "Someone may be intercepting the connection. If the cluster's administrators confirm the new key, run\n" +
        `  ssh-keygen -f ${shellQuote(file)} -R ${shellQuote(name)}`,
    );
  }

  if (host.isOff("stricthostkeychecking") || host.get("stricthostkeychecking") === "accept-new") {
    dialog.notice(`Accepted the new host key of ${name}: ${fingerprint}`);
  } else {
    const ask = host.isOn("stricthostkeychecking") ? undefined : dialog.ask;
    const answer = await ask?.(`The host key of ${name} is unknown: ${fingerprint}\nTrust it (yes/no)? `);
    if (!/^y(es)?$/i.test(answer?.trim() ?? "")) {
      const wayOut = host.isOn("stricthostkeychecking")
        ? `StrictHostKeyChecking is on, so add it to ${host.knownHostsFiles[0]}`
        : "Confirm it by connecting once from a terminal";
      throw new EnvironmentError(`the host key of ${name} is unknown (${fingerprint}). ${wayOut}.`);
    }
  }
  remember(host, `${type} ${key}`);
}

export function knownKeys(host: HostConfig): KnownKey[] {
  const name = nameOnFile(host);
  return host.knownHostsFiles.filter(existsSync).flatMap((file) =>
    readFileSync(file, "utf8")
      .split("\n")
      .flatMap((text, index) => {
        const [, marker, patterns, type = "", key = ""] =
          /^\s*(?:(@\S+)\s+)?([^#\s]\S*)\s+(\S+)\s+(\S+)/.exec(text) ?? [];
        return patterns && matches(patterns, name) ? [{ marker, type, key, file, line: index + 1 }] : [];
      }),
  );
}

function nameOnFile(host: HostConfig): string {
  const name = host.get("hostkeyalias") ?? (host.port === 22 ? host.hostname : `[${host.hostname}]:${host.port}`);
  return name.toLowerCase();
}

function matches(patterns: string, name: string): boolean {
  if (patterns.startsWith("|1|")) return patterns === hashed(name, Buffer.from(patterns.split("|")[2] ?? "", "base64"));
  const hits = patterns.split(",").filter((pattern) => {
    const source = pattern.replace(/^!/, "").replace(/\W/g, (sign) => ({ "*": ".*", "?": "." })[sign] ?? `\\${sign}`);
    return new RegExp(`^${source}$`, "i").test(name);
  });
  return hits.length > 0 && !hits.some((pattern) => pattern.startsWith("!"));
}

function hashed(name: string, salt: Buffer): string {
  return `|1|${salt.toString("base64")}|${createHmac("sha1", salt).update(name).digest("base64")}`;
}

function remember(host: HostConfig, key: string): void {
  const [file] = host.knownHostsFiles;
  if (file === undefined) return;
  const name = host.isOn("hashknownhosts") ? hashed(nameOnFile(host), randomBytes(20)) : nameOnFile(host);
  const unterminated = existsSync(file) && /[^\n]$/.test(readFileSync(file, "utf8"));
  makeFolder(dirname(file), 0o700);
  appendFileSync(file, `${unterminated ? "\n" : ""}${name} ${key}\n`);
}
