import { expect, test } from "vitest";
import { TRAINER_TARGET } from "../../schemas/task.ts";
import { outsideImports } from "../../src/python/task-imports.ts";

/** The names, with a question mark after each that only deserves a warning. */
function importsOf(files, task = { kind: "python_script", script: "train.py" }, more = {}) {
  const sources = { paths: new Set(Object.keys(files)), read: (path) => files[path] };
  const found = outsideImports({ task, launcher: {}, config: {}, ...more }, sources);
  return found
    .map(({ name, isCertain, isInSrc }) => `${isInSrc ? "src/" : ""}${name}${isCertain ? "" : "?"}`)
    .join(" ");
}

test.for([
  ["import a, b.c as d\nfrom e.f import (\n  g,\nh)\nimport i; import j\nimport k, \\\nl", "a b e i j k l"],
  ["\uFEFFimport a\r\nimport b  # import c\r\n", "a b"],
  ["try:\n  import a\nexcept ImportError:\n  import b\nif x: import c\ndef f():\n  import d\nclass K:\n  import e", ""],
  [
    "try: import a\nexcept ImportError: pass\nif TYPE_CHECKING:\n  import b\nwith suppress(ImportError):\n  import c",
    "",
  ],
  ['\'\'\'\nimport a\n\'\'\'\nx = """\\"""\nimport b\n"""\ny = \'#(\' \nimported = 1\nimport c', "c"],
  ["if __name__ == '__main__':\n  import a\n  if x:\n    import b\nelse:\n  import c", "a"],
  ["import a\nsys.path.insert(0, 'x')\nimport b", "a b?"],
  ["if x:\n  sys.path += ['x']\nimport a", "a?"],
  ["import rootutils\nrootutils.setup_root(__file__)\nimport a", "rootutils a?"],
  ["os.system('pip install a')\nimport a", "a?"],
  ["# sys.path\nprint('sys.path')\nimport a", "a"],
  ["from recipe_worker import Reporter", ""],
])("the script %j needs %j", ([source, expected]) => {
  expect(importsOf({ "train.py": source })).toBe(expected);
});

test("the project's own modules are followed, and those that nothing imports are not", () => {
  const files = {
    "train.py": "import helper\nfrom pkg import sub\nimport spaced.inner\nimport mine, linked, fast",
    "helper.py": "import a\nimport train",
    "pkg/__init__.py": "from . import first\nfrom .deep.second import name",
    "pkg/first.py": "import b",
    "pkg/deep/second.py": "from ..third import *",
    "pkg/third.py": "import c",
    "pkg/sub.py": "import d\nimport first",
    "pkg/unused.py": "import never",
    "spaced/inner.py": "import e",
    "src/mine/__init__.py": "import f",
    linked: "",
    "fast.cpython-311-x86_64-linux-gnu.so": "",
  };
  expect(importsOf(files)).toBe("a b c d first e src/mine f");
});

test("a script finds its neighbours, and one of them may extend the path", () => {
  const files = { "tools/go.py": "import a\nimport _paths\nimport b", "tools/_paths.py": "sys.path.append('..')" };
  expect(importsOf(files, { kind: "python_script", script: "./tools/go.py" })).toBe("a b?");
});

test("a function's own imports count until it may return, and so do the config's targets", () => {
  const files = {
    "job.py": "def other():\n  import a\ndef main(\n  config,\n):\n  import b\n  if x: return\n  import c",
  };
  const config = {
    model: { _target_: "d.Model" },
    lazy: { _target_: "e.F", _recursive_: false, x: { _target_: "g.H" } },
  };
  const task = { kind: "python_function", target: "job.main" };
  expect(importsOf(files, { ...task, instantiate: true }, { config })).toBe("b d e");
  expect(importsOf(files, task, { config })).toBe("b");
  expect(importsOf(files, task, { launcher: { env: { PYTHONPATH: "/x" } } })).toBe("b?");
});

test("modules, Hydra, the trainer and commands", () => {
  const files = { "app/__init__.py": "import a", "app/__main__.py": "import b" };
  expect(importsOf(files, { kind: "hydra", module: "app" })).toBe("hydra a b");
  expect(importsOf({}, { kind: "python_script", module: "torchtitan.train" })).toBe("torchtitan");
  expect(importsOf({}, { kind: "python_function", target: TRAINER_TARGET })).toBe("torch numpy");
  expect(importsOf(files, { kind: "command", argv: ["python", "-m", "app"] })).toBe("");
});
