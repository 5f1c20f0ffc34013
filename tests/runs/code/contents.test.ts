import { chmodSync, readFileSync, statSync, symlinkSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { initProject } from "../../../src/codegen/init/init.ts";
import { linksOutOf } from "../../../src/runs/code/archive.ts";
import { openWorkingFolder } from "../../../src/runs/code/working-folder.ts";
import { folder, writeFiles } from "../../support/cli.ts";
import { commitAll } from "../../support/runs.ts";
import { makeRuns, project, snapshot } from "./support.ts";

const modeOf = (file) => statSync(file).mode & 0o777;
const KEY = "-----BEGIN OPENSSH PRIVATE KEY-----\nnot a real key\n";

test("without git, and where git fails, .gitignore files leave out exactly what git would", async () => {
  const names = ["a.log", "A.LOG", "keep.log", "top", "build/x", "tmp", "deep/tmp/x", "deep/only", "only", "a b"];
  const dir = project({
    ".gitignore": "# comment\n*.log\n!keep.log\n/top\nbuild/\n",
    "sub[1]/.gitignore": "!a.log\r\n!build/\r\n/only\r\ntmp/\r\n",
    ...Object.fromEntries(names.flatMap((name) => [name, `sub[1]/${name}`]).map((name) => [name, ""])),
  });
  const withoutGit = await snapshot(dir);
  await commitAll(dir);
  const { files } = await snapshot(dir);
  expect(files).toContain("sub[1]/build/x");
  expect(files).not.toContain("build/x");
  expect(withoutGit).toMatchObject({ files, notices: [] });

  writeFileSync(join(dir, ".git/config"), "[broken");
  expect(await snapshot(dir)).toMatchObject({
    files,
    record: { commit: null },
    notices: [expect.stringMatching(/commit could not be read.*bad config/)],
  });
});

test("a project in a subfolder of an unreadable repository obeys the .gitignore above it", async () => {
  const top = folder({ ".git/HEAD": "", ".gitignore": "*.bin", "p/recipe.yaml": "", "p/a.bin": "" });
  expect((await snapshot(join(top, "p"))).files).toEqual(["recipe.yaml"]);
});

test("a virtual environment that git neither tracks nor ignores stays out", async () => {
  const dir = project({ "env/tracked.py": "" });
  await commitAll(dir);
  writeFiles(dir, { "env/pyvenv.cfg": "", "env/lib/recipe-run/node": "", "env.py": "" });
  expect((await snapshot(dir)).files).toEqual(["env.py", "env/tracked.py", "recipe.yaml"]);
});

test("untracked secrets stay out unless they are named, and tracked ones stay in with a warning", async () => {
  const dir = project({ "recipe.yaml": "code: { include: [conf/, .env.sent] }", "old.pem": KEY });
  await commitAll(dir);
  const secrets = {
    ".env": "A=1",
    "conf/.env.local": "",
    deploy: KEY,
    "gcp.json": JSON.stringify({ private_key: KEY }),
  };
  writeFiles(dir, { ...secrets, ".env.sent": "", ".env.example": "", "ca.pem": "-----BEGIN CERTIFICATE-----" });

  const { files, notices } = await snapshot(dir, { remote: true });
  expect(files).toEqual([".env.example", ".env.sent", "ca.pem", "old.pem", "recipe.yaml"]);
  expect(notices).toEqual([
    expect.stringMatching(/^warning: Git tracks .*: old\.pem\. /),
    expect.stringMatching(/: \.env, conf\/\.env\.local, deploy, gcp\.json\. .*code\.include/),
  ]);
  expect((await snapshot(dir)).notices).toHaveLength(1);
  const { dir: copy } = await openWorkingFolder((await makeRuns(dir))[0], {});
  expect(readFileSync(join(copy, ".env"), "utf8")).toBe("A=1");
});

test.each([
  ["conf/token", 0o644, 0o444, 0o644],
  ["conf/token", 0o640, 0o440, 0o640],
  ["conf/token", 0o600, 0o400, 0o600],
  ["conf", 0o700, 0o400, 0o600],
  [".", 0o700, 0o400, 0o600],
])("with %s at mode %i, neither the archive nor the copy has more readers", async (path, mode, archive, copy) => {
  const dir = project({ "conf/token": "private" });
  chmodSync(join(dir, path), mode);
  for (const runDir of [undefined, join(folder(), "run")]) {
    const [run] = await makeRuns(dir, { runDir });
    const opened = await openWorkingFolder(run, {});
    expect([modeOf(run.path("code.tar")), modeOf(join(opened.dir, "conf/token"))]).toEqual([archive, copy]);
  }
});

test("a run of a recipe that only its owner may read gets a private folder", async () => {
  const dir = project({ "mine.ts": "" });
  const file = join(dir, "mine.ts");
  chmodSync(file, 0o600);
  const [run] = await makeRuns(dir, { recipe: { name: "mine.ts", file, inputs: [] } });
  expect(modeOf(run.dir)).toBe(0o700);
});

test("keys of any name, files of passwords and backups stay out, and templates and source code stay in", async () => {
  const keys = ["id_rsa.old", "id_ed25519.bak", "deploy_key.bak", "KEY.PEM", "lab.cluster"];
  const named = [
    ".env~",
    ".env-prod",
    ".env_backup",
    "prod.env.bak",
    ".netrc",
    ".git-credentials",
    ".pypirc",
    ".aws/credentials",
  ];
  const harmless = [".env-example", ".env.example", ".env_sample", ".environment", "credentials", "id_rsa.pub"];
  const dir = project({
    ...Object.fromEntries([
      ...keys.map((name) => [name, KEY]),
      ...[...named, ...harmless].map((name) => [name, "A=1"]),
    ]),
    "test_keys.py": `KEY = """\n${KEY}"""`,
  });
  expect((await snapshot(dir)).files).toEqual([...harmless, "recipe.yaml", "test_keys.py"]);
});

test.runIf(process.platform === "linux")("a name that is not UTF-8 gets a warning, with git and without", async () => {
  const dir = project({ ".gitignore": "*.bin", "real\uFFFD.py": "" });
  for (const name of ["caf\xe9.py", "caf\xe9.bin"]) writeFileSync(Buffer.from(join(dir, name), "latin1"), "");
  const expected = {
    files: [".gitignore", "real\uFFFD.py", "recipe.yaml"],
    notices: [expect.stringContaining("not valid UTF-8: caf\uFFFD.py. ")],
  };
  expect(await snapshot(dir)).toMatchObject(expected);
  await commitAll(dir);
  expect(await snapshot(dir)).toMatchObject(expected);
});

test("a snapshot over 100 MB names its largest files, and a new project ignores exported models", async () => {
  const dir = project({ "model.safetensors": "" });
  truncateSync(join(dir, "model.safetensors"), 101e6);
  const { notices, discard } = await snapshot(dir);
  discard();
  expect(notices).toEqual([expect.stringMatching(/^warning: .*largest files:\n.* MiB {2}model\.safetensors/)]);
  initProject(dir);
  expect((await snapshot(dir)).files).not.toContain("model.safetensors");
});

test("links that lead out of the snapshot are named, and code.include records what is behind one", async () => {
  const [dir, lib] = [project({ "src/a.py": "" }), folder({ "v.py": "old", "data.bin": "data" })];
  symlinkSync(lib, join(dir, "lib"));
  symlinkSync("src/", join(dir, "inside"));
  expect(linksOutOf((await snapshot(dir)).file)).toEqual(["lib"]);

  writeFiles(dir, { "recipe.yaml": "code: { include: ['lib/**/*.py'] }" });
  const [run] = await makeRuns(dir);
  writeFiles(lib, { "v.py": "new" });
  const { dir: copy } = await openWorkingFolder(run, {});
  const files = [join(copy, "lib/v.py"), join(copy, "lib/data.bin"), join(lib, "v.py")];
  expect(files.map((file) => readFileSync(file, "utf8"))).toEqual(["old", "data", "new"]);
  expect(linksOutOf(run.path("code.tar"))).toEqual([]);
});

test("a plain project has the hash that the first release gave it", async () => {
  const dir = project({ "src/train.py": "print(1)\n" });
  expect((await snapshot(dir)).record.code_hash).toBe(
    "b592fc41549965afcaae0f278cada09fac572d062a1510bd1580ac37021e8a05",
  );
});
