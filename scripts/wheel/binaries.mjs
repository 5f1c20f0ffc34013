// Reads from a program's own headers what it needs of the system that runs it.
import { readFileSync } from "node:fs";
import { Refusal, USE_A_RELEASE } from "./refusal.mjs";

/**
 * @typedef {object} Needs
 * @property {string} file
 * @property {"linux" | "macos"} system
 * @property {string} processor As wheels name it.
 * @property {string[]} libraries The shared libraries that it loads, and on Linux the loader's path.
 * @property {string[]} versions On Linux, those of symbols, such as `GLIBC_2.28`. On macOS, the oldest system's.
 */

const ELF = { magic: 0x464c457f, bits64LittleEndian: 0x0102, processors: { 62: "x86_64", 183: "aarch64" } };
const MACH_O = { magic: 0xfeedfacf, processors: { 16777223: "x86_64", 16777228: "arm64" } };

/** @type {(file: string) => Needs} */
export function needsOf(file) {
  const bytes = readFileSync(file);
  const magic = bytes.length < 64 ? 0 : bytes.readUInt32LE(0);
  if (magic === ELF.magic && bytes.readUInt16LE(4) === ELF.bits64LittleEndian) {
    const processor = ELF.processors[bytes.readUInt16LE(18)];
    if (processor) return { file, system: "linux", processor, ...elfNeeds(bytes) };
  }
  if (magic === MACH_O.magic) {
    const processor = MACH_O.processors[bytes.readUInt32LE(4)];
    if (processor) return { file, system: "macos", processor, ...machONeeds(bytes) };
  }
  throw new Refusal(
    `${file} is not a Linux or macOS program for exactly one of x86-64 and 64-bit Arm. ${USE_A_RELEASE} On macOS take the archive, since the installer's Node is for both.`,
  );
}

/** @type {(bytes: Buffer, start: number) => string} */
const textAt = (bytes, start) => bytes.toString("utf8", start, bytes.indexOf(0, start));

const SEGMENT = { load: 1, dynamic: 2, loader: 3 };
const DYNAMIC = { end: 0, library: 1, strings: 5, versions: 0x6ffffffe, versionsCount: 0x6fffffff };

/** @type {(bytes: Buffer) => Pick<Needs, "libraries" | "versions">} */
function elfNeeds(bytes) {
  const long = (at) => Number(bytes.readBigUInt64LE(at));
  const segments = Array.from({ length: bytes.readUInt16LE(56) }, (_, index) => {
    const at = long(32) + index * bytes.readUInt16LE(54);
    return { type: bytes.readUInt32LE(at), offset: long(at + 8), address: long(at + 16), size: long(at + 32) };
  });
  const ofType = (type) => segments.filter((segment) => segment.type === type);
  const libraries = ofType(SEGMENT.loader).map(({ offset }) => textAt(bytes, offset));
  const [dynamic] = ofType(SEGMENT.dynamic);
  if (!dynamic) return { libraries, versions: [] };

  const entries = [];
  for (let at = dynamic.offset; long(at) !== DYNAMIC.end; at += 16) entries.push([long(at), long(at + 8)]);
  const valuesOf = (tag) => entries.flatMap(([found, value]) => (found === tag ? [value] : []));
  const offsetOf = (tag) => {
    const [wanted] = valuesOf(tag);
    const { offset, address } = ofType(SEGMENT.load).findLast((segment) => segment.address <= wanted);
    return wanted - address + offset;
  };
  const nameAt = (index) => textAt(bytes, offsetOf(DYNAMIC.strings) + index);
  // Each record of these lists says how far away the next one is.
  const chain = (at, count, link) =>
    count > 0 ? [at, ...chain(at + bytes.readUInt32LE(at + link), count - 1, link)] : [];
  const versions = valuesOf(DYNAMIC.versionsCount)
    .flatMap((count) => chain(offsetOf(DYNAMIC.versions), count, 12))
    .flatMap((library) => chain(library + bytes.readUInt32LE(library + 8), bytes.readUInt16LE(library + 2), 12))
    .map((version) => nameAt(bytes.readUInt32LE(version + 8)));
  return { libraries: [...libraries, ...valuesOf(DYNAMIC.library).map(nameAt)], versions };
}

/** The commands that load a library: plainly, weakly, to export it again, and upwards. */
const LOADS_LIBRARY = [0xc, 0x80000018, 0x8000001f, 0x80000023];
/** Where the oldest system stands in LC_VERSION_MIN_MACOSX and in LC_BUILD_VERSION. */
const OLDEST_SYSTEM_AT = { 36: 8, 50: 12 };

/** @type {(bytes: Buffer) => Pick<Needs, "libraries" | "versions">} */
function machONeeds(bytes) {
  const [libraries, versions] = [[], []];
  for (let left = bytes.readUInt32LE(16), at = 32; left > 0; left--, at += bytes.readUInt32LE(at + 4)) {
    const command = bytes.readUInt32LE(at);
    if (LOADS_LIBRARY.includes(command)) libraries.push(textAt(bytes, at + bytes.readUInt32LE(at + 8)));
    if (command in OLDEST_SYSTEM_AT) {
      const version = at + OLDEST_SYSTEM_AT[command];
      versions.push(`${bytes.readUInt16LE(version + 2)}.${bytes[version + 1]}`);
    }
  }
  return { libraries, versions };
}
