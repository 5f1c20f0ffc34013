import { readFileSync } from "node:fs";
import { join } from "node:path";
import manifest from "../../../package.json" with { type: "json" };
import { digest } from "../../base/digest.ts";
import { cacheDir, packageDir } from "../../base/install-paths.ts";

/** Where a built recipe finds the modules that it imports. Stored bundles rely on this name. */
export const MODULES_KEY = "recipe-run.modules";

export type Modules = Record<"recipe-run" | "zod", object>;

export interface BundleRequest {
  file: string;
  /** The folder that origins are relative to. */
  root: string;
  modules: Modules;
  /** Whether the file is in a temporary folder, so that a record of its build would never be used again. */
  transient?: boolean | undefined;
}

/** A recipe and its imports as one ES module. */
export interface Bundle {
  file: string;
  /** The digest of each file that went into it. */
  inputs: Record<string, string>;
}

export function recordFile({ file, root, modules }: BundleRequest): string {
  const key = [manifest.version, packageDir(), Object.keys(modules["recipe-run"]), root, file].join("\n");
  return join(cacheDir(), "recipes", `${digest(key)}.json`);
}

/** A bundle is stored under its digest, which shows whether it is still whole. */
export function bundleFile(code: string | Uint8Array): string {
  return join(cacheDir(), "recipes", `${digest(code)}.mjs`);
}

let waiting: { request: BundleRequest; settle(result: Bundle | Error): void }[] = [];

/** The recipe's bundle, from the cache if none of its inputs changed. Requests made together share one build. */
export async function bundleOf(request: BundleRequest): Promise<Bundle> {
  const result =
    cached(request) ??
    (await new Promise<Bundle | Error>((settle) => {
      if (waiting.push({ request, settle }) === 1) setImmediate(buildWaiting);
    }));
  if (result instanceof Error) throw result;
  return result;
}

async function buildWaiting(): Promise<void> {
  const batch = waiting;
  waiting = [];
  try {
    const { buildBundles } = await import("./bundle.ts");
    const results = await buildBundles(batch.map(({ request }) => request));
    for (const { request, settle } of batch) settle(results.get(request) as Bundle | Error);
  } catch (error) {
    for (const { settle } of batch) settle(error as Error);
  }
}

function cached(request: BundleRequest): Bundle | undefined {
  try {
    const bundle: Bundle = JSON.parse(readFileSync(recordFile(request), "utf8"));
    const isFresh = Object.entries(bundle.inputs).every(([file, known]) => digest(readFileSync(file)) === known);
    return isFresh && bundleFile(readFileSync(bundle.file)) === bundle.file ? bundle : undefined;
  } catch {
    // The record is missing or damaged, or a file that it names has gone, so the recipe is built again.
    return undefined;
  }
}
