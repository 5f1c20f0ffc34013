import { existsSync, readFileSync } from "node:fs";
import { dirname, join, relative, resolve } from "node:path";
import { UsageError } from "../../base/errors.ts";
import { makeFolder } from "../../base/make-folder.ts";
import { replaceFile } from "../../base/replace-file.ts";
import { builderName, isPretrainedFile, type Pretrained, pretrainedText } from "../../codegen/bind/pretrained.ts";
import { openWorkspace } from "../../project/settings.ts";
import { askWorker } from "../../python/worker-script.ts";
import { HUB_SCHEME } from "../../training/requirements.ts";
import { dialog, print, style } from "../views/terminal.ts";

/** `recipe bind --hf`. */
export async function bindPretrained(
  name: string,
  { to, check, json }: { to?: string; check?: boolean; json?: boolean },
): Promise<void> {
  const { dir } = await openWorkspace();
  const where = { cwd: dir, needs: { torch: true }, dialog };
  const found = await askWorker<Pretrained>("train/huggingface/describe.py", { source: sourceOf(name, dir) }, where);
  const builder = builderName(found.weights);
  const file = relative(".", to ?? join(dir, "recipes/models", `${builder}.ts`));
  const old = existsSync(file) ? new TextDecoder().decode(readFileSync(file)) : "";
  if (old.trim() && !isPretrainedFile(old)) {
    throw new UsageError(`${file} was not written by recipe bind --hf, so it is left alone. Name another with --to.`);
  }
  const text = pretrainedText(found);
  const changed = withoutLayout(old) !== withoutLayout(text);
  if (changed && check) process.exitCode = 1;
  if (changed && !check) {
    makeFolder(dirname(file));
    replaceFile(file, text);
  }
  if (json) return print(JSON.stringify({ file, builder, changed, ...found }, null, 2));
  if (!changed) return print(`${file} is up to date: ${builder}`);
  if (check) return print(style.red(`${file} is out of date. Run this command without --check to rewrite it.`));
  print(`Wrote ${file}. A recipe that imports it needs only this line:`);
  print(`  export default ${builder}({ paths: ["data/train.jsonl"] });`);
}

/** A folder inside the project is named from there, so that the recipe means the same in every checkout. */
function sourceOf(name: string, project: string): string {
  if (existsSync(name)) {
    const inside = relative(project, name);
    return inside.startsWith("..") ? resolve(name) : `./${inside}`;
  }
  const onHub = name.replace(HUB_SCHEME, "");
  if (/^\w[\w.-]*(\/[\w.-]+)?(@.+)?$/.test(onHub)) return HUB_SCHEME + onHub;
  throw new UsageError(`${name} is neither a folder nor a name on the Hugging Face Hub, such as Qwen/Qwen3-0.6B.`);
}

/** A formatter may have been over the file. */
function withoutLayout(text: string): string {
  return text.replace(/[\s"',;*]/g, "");
}
