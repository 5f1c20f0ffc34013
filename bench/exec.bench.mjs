// `recipe exec` against torchrun: the time to run two workers that do nothing, and the launcher's own memory.
import { dirname, join } from "node:path";
import { devPython } from "../scripts/dev-python.mjs";
import { bin, execute, interleave, median, report, scratch } from "./measure.mjs";

const cwd = scratch({
  "noop.py": "",
  "parent_rss.py": `
import os, subprocess, time
if os.environ["RANK"] == "0":
    time.sleep(0.5)
    subprocess.run(["ps", "-o", "rss=", "-p", str(os.getppid())], check=True)
`,
});
const env = { PATH: `${dirname(devPython)}:${process.env.PATH}`, RECIPE_PYTHON: undefined };
const flags = ["--nproc-per-node=2"];
const launchers = {
  torchrun: (script) => execute(join(dirname(devPython), "torchrun"), [...flags, script], { cwd, env }),
  recipe: (script) => execute(process.execPath, [bin, "exec", ...flags, script], { cwd, env }),
};

const time = await interleave({
  torchrun: () => launchers.torchrun("noop.py"),
  recipe: () => launchers.recipe("noop.py"),
});
report("recipe exec / torchrun, two no-op workers", time.recipe / time.torchrun, {
  atMost: 0.05,
  detail: `${time.recipe.toFixed(0)} ms / ${time.torchrun.toFixed(0)} ms`,
});

const mebibytes = (launch) => median([1, 2, 3].map(() => Number(launch("parent_rss.py")) / 1024));
const [ours, theirs] = [launchers.recipe, launchers.torchrun].map(mebibytes);
report("the launcher's resident memory / torchrun's", ours / theirs, {
  atMost: 0.333,
  detail: `${ours.toFixed(0)} MiB / ${theirs.toFixed(0)} MiB`,
});
