// The platform tag that a wheel of some programs can honestly bear.
import { Refusal, USE_A_RELEASE } from "./refusal.mjs";

/** @typedef {import("./binaries.mjs").Needs} Needs */

/** What every system of a kind has: glibc and GCC's two libraries, or the libraries that are part of macOS. */
const PROMISED = {
  linux:
    /^(lib(c|m|dl|rt|pthread|util|resolv|gcc_s|stdc\+\+)\.so\.\d|(\/lib64\/)?ld-linux-x86-64\.so\.2|(\/lib\/)?ld-linux-aarch64\.so\.1)$/,
  macos: /^\/(usr\/lib|System\/Library)\//,
};

/** A manylinux tag names only glibc, and also stands for the newest symbols of GCC's libraries that are listed here. */
const MANYLINUX = [
  { GLIBC: "2.17", GLIBCXX: "3.4.19", CXXABI: "1.3.7", GCC: "4.7.0" },
  { GLIBC: "2.24", GLIBCXX: "3.4.22", CXXABI: "1.3.10", GCC: "4.7.0" },
  { GLIBC: "2.27", GLIBCXX: "3.4.24", CXXABI: "1.3.11", GCC: "7.0.0" },
  { GLIBC: "2.31", GLIBCXX: "3.4.28", CXXABI: "1.3.12", GCC: "7.0.0" },
  { GLIBC: "2.34", GLIBCXX: "3.4.29", CXXABI: "1.3.13", GCC: "7.0.0" },
  { GLIBC: "2.35", GLIBCXX: "3.4.30", CXXABI: "1.3.13", GCC: "11.0" },
  { GLIBC: "2.39", GLIBCXX: "3.4.33", CXXABI: "1.3.15", GCC: "14.0.0" },
];

/** @type {(a: string, b: string) => number} */
const compareVersions = (a, b) => a.localeCompare(b, "en", { numeric: true });
/** @type {(versions: string[]) => string} */
const newest = (versions) => versions.toSorted(compareVersions).at(-1);

/** @type {(programs: Needs[]) => string} */
export function platformTag(programs) {
  const [{ file: first, system, processor }] = programs;
  for (const { file, libraries, ...own } of programs) {
    if (own.system !== system || own.processor !== processor) {
      throw new Refusal(
        `${first} is for ${system} on ${processor}, and ${file} for ${own.system} on ${own.processor}. Run \`npm ci\` with this Node.`,
      );
    }
    const others = libraries.filter((library) => !PROMISED[system].test(library));
    if (others.length > 0) {
      throw new Refusal(
        `${file} loads ${others.join(", ")}, which a wheel cannot count on finding where it is installed. ${USE_A_RELEASE}`,
      );
    }
  }
  return `${system === "linux" ? manylinux(programs) : macosx(programs)}_${processor}`;
}

/** @type {(programs: Needs[]) => string} */
function manylinux(programs) {
  const needed = programs.flatMap(({ file, versions }) => versions.map((version) => glibcFor(version, file)));
  return `manylinux_${newest([MANYLINUX[0].GLIBC, ...needed])
    .split(".", 2)
    .join("_")}`;
}

/** The oldest glibc whose systems all have this version of symbols. @type {(symbols: string, file: string) => string} */
function glibcFor(symbols, file) {
  const [, family, version] = /^([A-Z]+)_([\d.]+)$/.exec(symbols) ?? [];
  if (family === "GLIBC") return version;
  const row = MANYLINUX.find((limits) => family in limits && compareVersions(version, limits[family]) <= 0);
  if (row) return row.GLIBC;
  throw new Refusal(`${file} needs ${symbols}, which no manylinux tag known here promises. ${USE_A_RELEASE}`);
}

/** @type {(programs: Needs[]) => string} */
function macosx(programs) {
  const silent = programs.find(({ versions }) => versions.length === 0);
  if (silent) throw new Refusal(`${silent.file} does not say which macOS it needs. ${USE_A_RELEASE}`);
  const [major, minor] = newest(programs.flatMap(({ versions }) => versions))
    .split(".")
    .map(Number);
  if (major < 11) return `macosx_${major}_${minor}`;
  // From macOS 11 on, installers know only whole versions, and 13_0 would promise too much for a program that needs 13.5.
  return `macosx_${minor > 0 ? major + 1 : major}_0`;
}
