import { readFileSync } from "node:fs";
import * as z from "zod";
import { some } from "../base/wording.ts";
import { workerScript } from "./worker-paths.ts";

/** In an attempt's folder. The worker of rank 0 writes it as it starts. */
export const PACKAGES_FILE = "packages.json";

const installedSchema = z.object({
  python: z.string(),
  version: z.string(),
  packages: z.record(z.string(), z.string()),
  /** Those of the modules that were asked about which cannot be imported. */
  missing: z.array(z.string()).default([]),
});
export type Installed = z.infer<typeof installedSchema>;

/** The program for `python -c`, whose arguments are the modules to look for. */
export function installedProbe(): string {
  return readFileSync(workerScript("installed.py"), "utf8");
}

/** Reads `packages.json`, or the probe's answer amid whatever else Python has printed. */
export function readInstalled(text: string): Installed | undefined {
  try {
    return installedSchema.parse(JSON.parse(/^\{"missing".*/m.exec(text)?.[0] ?? text));
  } catch {
    return undefined;
  }
}

const MOST_NAMED = 20;

export function installedChanges(then: Installed, now: Installed): string[] {
  const [before, after] = [new Map(Object.entries(then.packages)), new Map(Object.entries(now.packages))];
  const names = [...new Set([...before.keys(), ...after.keys()])].sort();
  const having = (was: boolean, is: boolean) =>
    names.filter((name) => before.has(name) === was && after.has(name) === is);
  const listed = (label: string, which: string[], versions: Map<string, string>): string[] =>
    which.length > 0
      ? [
          `packages ${label}: ${some(
            which.map((name) => `${name} ${versions.get(name)}`),
            MOST_NAMED,
          )}`,
        ]
      : [];
  return [
    ...(then.version === now.version ? [] : [`Python: ${then.version} then, ${now.version} now`]),
    ...having(true, true)
      .filter((name) => before.get(name) !== after.get(name))
      .map((name) => `package ${name}: ${before.get(name)} then, ${after.get(name)} now`),
    ...listed("removed", having(true, false), before),
    ...listed("added", having(false, true), after),
  ];
}
