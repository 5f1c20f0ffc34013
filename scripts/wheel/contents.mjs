// The files of the wheel, by their paths in it.
import { existsSync, readdirSync, readFileSync, statSync } from "node:fs";
import { dirname, join } from "node:path";
import { root } from "../shell.mjs";
import { Refusal, USE_A_RELEASE } from "./refusal.mjs";

/** @typedef {{ path: string, data: Buffer, isProgram?: boolean }} Entry */

const readJson = (file) => JSON.parse(readFileSync(join(root, file), "utf8"));
const manifest = readJson("package.json");

/** How the names of the wheel and of its folders begin. */
export const stem = `${manifest.name.replaceAll("-", "_")}-${manifest.version}`;
const esbuildPackage = `node_modules/@esbuild/${process.platform}-${process.arch}`;
export const esbuildProgram = join(root, esbuildPackage, "bin/esbuild");

/** Beside the environment's `bin`, where the script `recipe` finds it without starting Python. */
const HOME = `${stem}.data/data/lib/recipe-run`;
/** Tests, and the native code that install scripts leave, which the platform tag does not cover. */
const UNUSED = /^node_modules\/(esbuild\/bin|ssh2\/(test|examples|util|lib\/protocol\/crypto\/(build|src))|zod\/src)\//;

/** All but the RECORD, which lists them. @type {(node: string, tag: string) => Entry[]} */
export function wheelContents(node, tag) {
  const packed = ["package.json", ...manifest.files.filter((part) => !part.startsWith("!"))].flatMap(filesIn);
  const installed = dependencies()
    .flatMap(filesIn)
    .filter((file) => !UNUSED.test(file));
  const licences = { "node/LICENSE": nodeLicence(node), "THIRD-PARTY.txt": join(root, "dist/THIRD-PARTY.txt") };
  const info = `${stem}.dist-info`;
  const wheel = ["Wheel-Version: 1.0", "Generator: recipe-run", "Root-Is-Purelib: false", `Tag: ${tag}`];
  return [
    // For editors, and for programs that run without `recipe`. Runs import the copy below, whatever their Python.
    ...filesIn("worker/recipe_worker").map((file) => copy(join(root, file), file.slice("worker/".length))),
    copy(join(root, "scripts/wheel/recipe"), `${stem}.data/scripts/recipe`),
    copy(node, `${HOME}/node`),
    // Laid out as npm would, so that the command behaves as it does there.
    ...packed.map((file) => copy(join(root, file), `${HOME}/node_modules/${manifest.name}/${file}`)),
    ...installed.map((file) => copy(join(root, file), `${HOME}/${file}`)),
    ...Object.entries(licences).map(([name, file]) => copy(file, `${info}/licenses/${name}`)),
    { path: `${info}/METADATA`, data: Buffer.from(metadata(Object.keys(licences))) },
    { path: `${info}/WHEEL`, data: Buffer.from(`${wheel.join("\n")}\n`) },
  ];
}

/** @type {(file: string, path: string) => Entry} */
function copy(file, path) {
  return { path, data: readFileSync(file), isProgram: (statSync(file).mode & 0o100) !== 0 };
}

/** The files at a path of the repository, without those of packages nested there. @type {(path: string) => string[]} */
function filesIn(path) {
  if (!statSync(join(root, path)).isDirectory()) return [path];
  const names = readdirSync(join(root, path)).filter((name) => !/^(\.|__pycache__$|node_modules$)/.test(name));
  return names.sort().flatMap((name) => filesIn(`${path}/${name}`));
}

/** The folders of the packages that the command cannot do without. @type {() => string[]} */
function dependencies() {
  const locked = Object.entries(readJson("package-lock.json").packages);
  const needed = locked.filter(
    ([folder, { dev, optional, devOptional }]) => folder && !(dev || optional || devOptional),
  );
  return [...needed.map(([folder]) => folder), esbuildPackage];
}

/** Node's archives keep it beside `bin`, and system packages under `share`. @type {(node: string) => string} */
function nodeLicence(node) {
  const folders = [".", "share/doc/node", "share/doc/nodejs", "share/licenses/nodejs"];
  const places = folders.map((folder) => join(dirname(node), "..", folder, "LICENSE"));
  const found = places.find((file) => existsSync(file) && readFileSync(file, "utf8").startsWith("Node.js is licensed"));
  if (found) return found;
  throw new Refusal(`Node's licence must go with ${node}, and it is in none of ${places.join(", ")}. ${USE_A_RELEASE}`);
}

/** @type {(licences: string[]) => string} */
function metadata(licences) {
  const [, python] = /^requires-python = "(.+)"/m.exec(readFileSync(join(root, "worker/pyproject.toml"), "utf8"));
  return [
    "Metadata-Version: 2.4",
    `Name: ${manifest.name}`,
    `Version: ${manifest.version}`,
    `Summary: ${manifest.description}`,
    `Requires-Python: ${python}`,
    ...licences.map((name) => `License-File: ${name}`),
    "Description-Content-Type: text/markdown",
    "",
    readFileSync(join(root, "README.md"), "utf8"),
  ].join("\n");
}
