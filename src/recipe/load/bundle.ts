import { existsSync, readFileSync } from "node:fs";
import { dirname, extname, join, resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { type BuildFailure, build, type Loader, type Message, type Plugin } from "esbuild";
import { digest } from "../../base/digest.ts";
import { EnvironmentError, messageOf, UsageError } from "../../base/errors.ts";
import { packageDir } from "../../base/install-paths.ts";
import { makeFolder } from "../../base/make-folder.ts";
import { replaceFile } from "../../base/replace-file.ts";
import { nearest } from "../../base/suggest.ts";
import { findProject } from "../../project/project.ts";
import { excerpt, originName } from "../origins/call-site.ts";
import { type Bundle, type BundleRequest, bundleFile, MODULES_KEY, type Modules, recordFile } from "./bundle-cache.ts";
import { tupleErrors, withAdvice } from "./python-habits.ts";

type Results = Map<BundleRequest, Bundle | Error>;

/** Builds recipes with esbuild, in one call for each project, and stores them in the cache. */
export async function buildBundles(requests: BundleRequest[]): Promise<Results> {
  const results: Results = new Map();
  const roots = [...new Set(requests.map(({ root }) => root))];
  await Promise.all(
    roots.map((root) =>
      buildTogether(
        requests.filter((request) => request.root === root),
        results,
      ),
    ),
  );
  return results;
}

async function buildTogether(requests: BundleRequest[], results: Results): Promise<void> {
  const [{ root, modules }] = requests as [BundleRequest];
  const digests = new Map<string, string>();
  const built = await build({
    absWorkingDir: root,
    entryPoints: requests.map(({ file }, index) => ({ in: entryName(file), out: String(index) })),
    outdir: root,
    write: false,
    bundle: true,
    format: "esm",
    platform: "node",
    target: "node20",
    charset: "utf8",
    sourcemap: "external",
    metafile: true,
    logLevel: "silent",
    define: { "import.meta": "__sourceMeta" },
    banner: {
      js: 'import{createRequire as __createRequire}from"node:module";const require=__createRequire(import.meta.url);',
    },
    // A recipe at another commit is unpacked without the packages that it imports.
    nodePaths: [join(findProject().dir, "node_modules")],
    plugins: [starredEntryPlugin, libraryPlugin(modules), sourcePlugin(digests)],
  }).catch((error: BuildFailure) => error);

  if (built instanceof Error) {
    if (!built.errors) throw built;
    const half = Math.ceil(requests.length / 2);
    // One broken recipe fails the whole call, so halve until it stands alone.
    if (requests.length > 1)
      await Promise.all([requests.slice(0, half), requests.slice(half)].map((part) => buildTogether(part, results)));
    else
      results.set(
        requests[0] as BundleRequest,
        new UsageError(
          built.errors
            .slice(0, 10)
            .map((error) => describe(error, root, modules))
            .join("\n\n"),
        ),
      );
    return;
  }

  const outputs = new Map(built.outputFiles.map((output) => [output.path, output]));
  for (const [index, request] of requests.entries()) {
    const map = JSON.parse(outputs.get(join(root, `${index}.js.map`))?.text ?? "");
    for (const [at, source] of map.sources.entries()) if (source.startsWith("library:")) map.sourcesContent[at] = "";
    map.sources = map.sources.map((source: string) => originName(resolve(root, decodeURIComponent(source)), root));
    // Not as a sourceMappingURL, with which --enable-source-maps would rewrite the frames that origins come from.
    const mapComment = `// Source map in base64,${Buffer.from(JSON.stringify(map)).toString("base64")}\n`;
    const code = outputs.get(join(root, `${index}.js`))?.text + mapComment;
    const inputs = inputsOf(built.metafile.outputs[`${index}.js`]?.entryPoint ?? "", built.metafile.inputs)
      .map((input) => resolve(root, input))
      .concat(join(root, "tsconfig.json"))
      .filter((file) => digests.has(file) || existsSync(file))
      .map((file) => [file, digests.get(file) ?? digest(readFileSync(file))]);
    const bundle = { file: bundleFile(code), inputs: Object.fromEntries(inputs) };
    store(bundle.file, code);
    if (!request.transient) store(recordFile(request), JSON.stringify(bundle));
    results.set(request, bundle);
  }
}

const STARRED = "starred:";

/** esbuild takes a `*` in an entry's path for a pattern, so such a path is passed encoded. */
function entryName(file: string): string {
  return file.includes("*") ? STARRED + Buffer.from(file).toString("hex") : file;
}

const starredEntryPlugin: Plugin = {
  name: "starred-entries",
  setup(bundler) {
    bundler.onResolve({ filter: new RegExp(`^${STARRED}`) }, ({ path }) => ({
      path: Buffer.from(path.slice(STARRED.length), "hex").toString(),
    }));
  },
};

/** All that an entry imports, even files of which nothing was kept. */
function inputsOf(entry: string, graph: Record<string, { imports: { path: string; external?: boolean }[] }>): string[] {
  const found = new Set([entry]);
  for (const file of found) for (const { path, external } of graph[file]?.imports ?? []) if (!external) found.add(path);
  return [...found];
}

function store(file: string, content: string): void {
  try {
    makeFolder(dirname(file));
    replaceFile(file, content);
  } catch (error) {
    throw new EnvironmentError(
      `cannot write to the cache: ${messageOf(error)}. Set RECIPE_CACHE to a folder that you can write to.`,
    );
  }
}

/** Gives recipes the running copy of this library and of zod, so that they need no node_modules. */
function libraryPlugin(modules: Modules): Plugin {
  return {
    name: "library",
    setup(bundler) {
      bundler.onResolve({ filter: /^(recipe-run|zod|zod\/v4)$/ }, ({ path }) => ({
        path: path.replace("/v4", ""),
        namespace: "library",
      }));
      bundler.onResolve({ filter: /^recipe-run\/recipes\// }, ({ path }) => {
        const file = join(packageDir(), `${path.slice("recipe-run/".length).replace(/\.[jt]s$/, "")}.ts`);
        return existsSync(file) ? { path: file } : { errors: [{ text: `there is no shipped recipe ${path}` }] };
      });
      // Each name is exported by itself, so that a misspelt import fails here and not as "undefined is not a function".
      bundler.onLoad({ filter: /./, namespace: "library" }, ({ path }) => {
        const names = Object.keys(modules[path as keyof Modules]).filter((name) => name !== "z" && name !== "default");
        const lines = [
          `const pick = (name) => globalThis[Symbol.for("${MODULES_KEY}")]["${path}"][name];`,
          `const zod = globalThis[Symbol.for("${MODULES_KEY}")].zod;`,
          ...names.map(
            (name, index) => `const _${index} = /* @__PURE__ */ pick("${name}"); export { _${index} as ${name} };`,
          ),
          `export { zod as z${path === "zod" ? ", zod as default" : ""} };`,
        ];
        return { contents: lines.join("\n") };
      });
    },
  };
}

/** Digests each file as it is read, and makes `import.meta` describe that file and not the bundle. */
function sourcePlugin(digests: Map<string, string>): Plugin {
  return {
    name: "sources",
    setup(bundler) {
      bundler.onLoad({ filter: /\.([cm]?[jt]s|json)$/, namespace: "file" }, async ({ path }) => {
        const bytes = readFileSync(path);
        digests.set(path, digest(bytes));
        const text = new TextDecoder().decode(bytes);
        const loader = extname(path).replace(/^\.[cm]?/, "") as Loader;
        const errors = loader === "ts" && !path.includes("/node_modules/") ? await tupleErrors(path, text) : [];
        if (errors.length > 0) return { errors };
        if (loader === "json" || !text.includes("import.meta")) return { contents: text, loader };
        const meta = { url: pathToFileURL(path).href, filename: path, dirname: dirname(path) };
        return { contents: `const __sourceMeta = ${JSON.stringify(meta)};${text.replace(/^#!.*/, "")}`, loader };
      });
    },
  };
}

function describe({ text, location }: Message, root: string, modules: Modules): string {
  const [, from, name] = /^No matching export in "library:(.+)" for import "(.+)"$/.exec(text) ?? [];
  const close = name && nearest(name, Object.keys(modules[from as keyof Modules]));
  const reason = name ? `${from} has no export ${name}.${close ? ` Did you mean ${close}?` : ""}` : text;
  if (!location) return reason;
  const file = originName(resolve(root, location.file), root);
  return `${file}:${location.line}: ${withAdvice(reason, location.lineText)}\n${excerpt(location.lineText, location.line, location.column + 1)}`;
}
