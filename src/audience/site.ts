import { existsSync } from "node:fs";
import { workDir } from "../runs/code/unpack.ts";
import type { RunFolder } from "../runs/store/folder.ts";

/** Where a supervisor starts a notification's command or a tracker's client. */
export interface Site {
  dir: string;
  python: string;
  env: NodeJS.ProcessEnv;
}

/** The project if it is on this machine, or else the run's copy of it. A run that could not start may have neither. */
export function siteOf(run: RunFolder, python: string, project?: string): Site {
  const dir = [project, workDir(run)].find((folder) => folder && existsSync(folder)) ?? run.dir;
  return { dir, python, env: process.env };
}

/** Hides the values of these variables, in the forms in which a program is likely to print them. */
export function masked(text: string, names: readonly string[], env: NodeJS.ProcessEnv): string {
  const values = names.flatMap((name) => env[name]?.trim() || []);
  const forms = values.flatMap((value) => {
    // An HTTP client's error often shows only the path of a URL, which is the secret part of a webhook's.
    const path = /^https?:\/\/[^/]+(\/.{7,})/.exec(value)?.[1] ?? [];
    const encoded = encodeURIComponent(value);
    // Python's `quote` encodes five more signs, and its variants keep slashes or write a space as a plus.
    const quoted = encoded.replace(/[!'()*]/g, (sign) => `%${sign.charCodeAt(0).toString(16).toUpperCase()}`);
    const inUrls = [encoded, quoted, quoted.replaceAll("%2F", "/"), quoted.replaceAll("%20", "+")];
    return [value, JSON.stringify(value).slice(1, -1), inUrls, path].flat();
  });
  return forms.sort((a, b) => b.length - a.length).reduce((rest, form) => rest.replaceAll(form, "***"), text);
}
