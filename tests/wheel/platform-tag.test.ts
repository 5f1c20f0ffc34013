import { join } from "node:path";
import { execa } from "execa";
import { describe, expect, test } from "vitest";
import { needsOf } from "../../scripts/wheel/binaries.mjs";
import { esbuildProgram } from "../../scripts/wheel/contents.mjs";
import { platformTag } from "../../scripts/wheel/platform-tag.mjs";
import { folder } from "../support/cli.ts";

const onLinux = (versions, libraries = [], more = {}) => ({
  ...{ file: "node", system: "linux", processor: "x86_64", versions },
  libraries: ["/lib64/ld-linux-x86-64.so.2", "libc.so.6", "libstdc++.so.6", ...libraries],
  ...more,
});

/** The headers of a macOS program for Arm. */
function machO([major, minor], library = "/usr/lib/libSystem.B.dylib") {
  const words = (...numbers) => Buffer.from(new Uint32Array(numbers).buffer);
  const name = Buffer.from(library.padEnd(64, "\0"));
  const commands = [words(0x32, 24, 1, (major << 16) | (minor << 8), 15 << 16, 0), words(0xc, 88, 24, 0, 0, 0), name];
  const program = Buffer.concat([words(0xfeedfacf, 0x100000c, 0, 2, 2, 112, 0, 0), ...commands]);
  return needsOf(join(folder({ program }), "program"));
}

describe.runIf(process.platform === "linux")("the needs of a real program", () => {
  test.each([process.execPath, "/bin/bash"])("are what the system's loader says of %s", async (file) => {
    const { stdout } = await execa("ldd", ["--verbose", file]);
    const own = stdout.split("Version information:")[1].split(/^\t\S.*:$/m)[1];
    const { libraries, versions } = needsOf(file);
    expect(versions.toSorted()).toEqual([...own.matchAll(/\((.+)\) =>/g)].map(([, version]) => version).sort());
    expect(libraries).toEqual(expect.arrayContaining(["libc.so.6", expect.stringMatching(/^\/.*\/ld-linux/)]));
    for (const library of libraries) expect(stdout).toContain(library);
  });

  test("are none for esbuild, which is linked statically", () => {
    expect(needsOf(esbuildProgram)).toMatchObject({ libraries: [], versions: [] });
  });

  test("are refused if they include a library such as bash's terminal one", () => {
    expect(() => platformTag([needsOf("/bin/bash")])).toThrow(/^\/bin\/bash loads .*libtinfo.*nodejs\.org/);
  });
});

test.each([
  [[], "2_17"],
  [["GLIBC_2.9", "GLIBC_2.28", "GLIBC_2.3.4", "GLIBCXX_3.4.21", "CXXABI_1.3.9", "GCC_3.4"], "2_28"],
  [["GLIBC_2.17", "GLIBCXX_3.4.21"], "2_24"],
  [["GLIBC_2.28", "GLIBCXX_3.4.30"], "2_35"],
  [["GLIBC_2.28", "CXXABI_1.3.13"], "2_34"],
])("the symbols %j need manylinux_%s", (versions, glibc) => {
  expect(platformTag([onLinux([]), onLinux(versions)])).toBe(`manylinux_${glibc}_x86_64`);
});

test.each([
  ["Debian's or conda's Node", onLinux([], ["libnode.so.127", "libuv.so.1"]), "loads libnode.so.127, libuv.so.1,"],
  ["a Node that needs libatomic", onLinux([], ["libatomic.so.1"]), "loads libatomic.so.1,"],
  ["Alpine's Node", onLinux([], ["/lib/ld-musl-x86_64.so.1"]), "ld-musl"],
  ["Nix's loader", onLinux([], ["/nix/store/a/lib64/ld-linux-x86-64.so.2"]), "/nix/store"],
  ["symbols that are too new", onLinux(["GLIBCXX_3.4.99"]), "needs GLIBCXX_3.4.99"],
  ["glibc's private symbols", onLinux(["GLIBC_PRIVATE"]), "needs GLIBC_PRIVATE"],
  ["programs for two processors", onLinux([], [], { processor: "aarch64" }), "npm ci"],
])("no tag is given to %s", (_, program, reason) => {
  expect(() => platformTag([onLinux([]), program])).toThrow(reason);
});

test("a macOS tag names the first whole version on which every program runs", () => {
  expect(platformTag([machO([11, 0]), machO([12, 0])])).toBe("macosx_12_0_arm64");
  expect(platformTag([machO([13, 5]), machO([12, 0])])).toBe("macosx_14_0_arm64");
  expect(() => platformTag([machO([14, 0], "/opt/homebrew/lib/libuv.1.dylib")])).toThrow("loads /opt/homebrew");
});

test.each([
  ["a script", "#!/bin/sh\n"],
  ["a universal program", Buffer.from("cafebabe".padEnd(256, "0"), "hex")],
])("%s is refused", (_, node) => {
  expect(() => needsOf(join(folder({ node }), "node"))).toThrow("is not a Linux or macOS program for exactly one");
});
