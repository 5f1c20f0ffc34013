import { expect, test } from "vitest";
import { projectDependencies, unreadLists } from "../../src/python/dependencies.ts";
import { folder } from "../support/cli.ts";

const read = (files) => projectDependencies(folder(files));
const PYPROJECT = '[project]\nname = "x"\nrequires-python = "<3.13"\ndependencies = [\n"a",\n]\n';

test("the lock comes first, and a pyproject.toml counts only if it lists dependencies", () => {
  const requirements = { "requirements.txt": "a" };
  expect(read({ ...requirements, "pyproject.toml": PYPROJECT, "uv.lock": "" }).source).toBe("uv.lock");
  expect(read({ ...requirements, "pyproject.toml": PYPROJECT })).toMatchObject({
    source: "pyproject.toml",
    pythonRange: ">=3.10,<3.13",
  });
  expect(read({ ...requirements, "pyproject.toml": '[project]\nname = "x"\n[tool.y]\ndependencies = []' }).source).toBe(
    "requirements.txt",
  );
  expect(read({ "pyproject.toml": "[tool.ruff]" })).toBeUndefined();
});

test("every file that the requirements include is sent, and changes the hash", () => {
  const files = {
    "requirements.txt":
      "-r lists/a.txt  # why\n--constraint=pins.txt\n./w/x-1-py3-none-any.whl\n-r /on/cluster.txt\ngit+https://example.org/y\ndata",
    "lists/a.txt": "-r b.txt\n-r ../requirements.txt\n-f ../links",
    "lists/b.txt": "b",
    "pins.txt": "b<2",
    "w/x-1-py3-none-any.whl": "x",
    "links/z-1-py3-none-any.whl": "z",
    ".python-version": "3.12",
  };
  const { files: sent, hash, ownFolders } = read({ ...files, "data/unrelated.txt": "" });
  expect([[...sent.keys()].sort(), ownFolders]).toEqual([Object.keys(files).sort(), []]);
  expect(read(files).hash).toBe(hash);
  for (const [name, text] of Object.entries(files))
    expect(read({ ...files, [name]: `${text}\n` }).hash, name).not.toBe(hash);
});

test("a package in the project gives its dependencies, and is not installed", () => {
  const found = read({ "requirements.txt": "b\n-e ./lib[train]", "lib/pyproject.toml": PYPROJECT });
  expect([`${found.files.get("requirements.txt")}`, found.ownFolders]).toEqual(["b", ["lib"]]);
  expect(found.install.slice(-2)).toEqual(["--requirement=lib/pyproject.toml", "--extra=train"]);
});

test("a file that cannot be sent is named", () => {
  expect(() => read({ "requirements.txt": "-r gone.txt" })).toThrow("requirements.txt needs gone.txt");
  expect(() => read({ "requirements.txt": "-r ../shared.txt" })).toThrow("outside the project");
  expect(() => read({ "pyproject.toml": `${PYPROJECT}[tool.uv.sources]\na = { path = "lib" }` })).toThrow("uv lock");
});

test("the lists of packages that are passed over are named", () => {
  const unread = (files) => unreadLists(folder(files), read(files));
  const extras = `${PYPROJECT}[project.optional-dependencies]\nx = ["b"]\n`;
  expect(unread({ "pyproject.toml": extras, "requirements.txt": "", "environment.yml": "" })).toEqual([
    "requirements.txt",
    "environment.yml",
    "the extras in pyproject.toml",
  ]);
  expect(unread({ "pyproject.toml": "[tool.poetry.dependencies]" })).toEqual(["Poetry's tables in pyproject.toml"]);
  expect(unread({ "requirements.txt": "a" })).toEqual([]);
});
