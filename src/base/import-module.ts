/** The command runs from V8's code cache, where `import()` throws, so its starter hands in one that works. */
declare const starterImport: typeof importModule | undefined;

export function importModule<Module = { default?: unknown }>(url: string): Promise<Module> {
  return typeof starterImport === "function" ? starterImport(url) : import(url);
}
