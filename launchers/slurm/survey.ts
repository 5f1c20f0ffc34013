import { dirname } from "node:path/posix";
import { type Answer, type Answers, answersTo, answerTo, type Questions, survey } from "../remote/survey.ts";
import type { SlurmLogin } from "./login.ts";
import { type Options, optionWords } from "./options.ts";
import { configQuestions, readSite, type Site, siteQuestions } from "./site.ts";

export interface SlurmQuestions extends Questions {
  /** Requests for `sbatch --test-only`. */
  requests: readonly Options[];
  /** Options for srun to parse. */
  steps?: readonly Options[];
  /** The trials ask for an array of this size, or the largest there can be, to meet limits on a user's jobs. */
  jobs?: number;
}

export interface SlurmAnswers extends Answers {
  /** `scontrol show config` */
  config: Answer;
  site: Site;
  /** How many of this user's jobs count against MaxJobCount. It is asked only for a sweep. */
  ownJobCount: number;
  requests: Answer[];
  steps: Answer[];
}

/** Asks Slurm too, in the same remote command. */
export async function surveySlurm(
  login: SlurmLogin,
  { requests, steps = [], jobs = 1, scripts = [], scriptsWithoutEnv = [], ...others }: SlurmQuestions,
): Promise<SlurmAnswers> {
  const arrayOption = [
    `most=$(echo "$config" | sed -n 's/^MaxArraySize *= //p; s/.*max_array_tasks=\\([0-9]*\\).*/\\1/p' | sort -n | head -n 1)`,
    `((most < 2)) || array=--array=0-$((${jobs} < most ? ${jobs} - 1 : most - 1))`,
  ];
  const trials = [
    "array=",
    ...(jobs > 1 ? arrayOption : []),
    // At MaxJobCount sbatch does not fail, but sleeps and tries again.
    ...requests.map((options) => {
      const words = optionWords(options).join(" ");
      return `send_result request timeout 20 sbatch --test-only $array ${words} --wrap=true`;
    }),
  ];
  const found = await survey(login, {
    ...others,
    // The cluster's `env` is for the workers, so the real sbatch does not see it either.
    scriptsWithoutEnv: [
      ...scriptsWithoutEnv,
      ...siteQuestions(requests, jobs),
      [...configQuestions(requests), ...trials],
    ],
    // srun reads its options in order, so it gets to the last only if it knows the rest.
    scripts: [...scripts, steps.map((options) => `send_result step srun ${optionWords(options).join(" ")} --version`)],
  });
  const { parts } = found;
  return {
    ...found,
    config: answerTo(parts, "config"),
    site: readSite(parts),
    ownJobCount: Number(answerTo(parts, "jobs").text),
    requests: answersTo(parts, "request"),
    steps: answersTo(parts, "step"),
  };
}

/** The folders that Slurm needs for these options, and would not miss until the job was due to start. */
export function foldersNamedBy({ chdir, output, error }: Options): string[] {
  const logFolders = [output, error].flatMap((file) => (typeof file === "string" ? [dirname(file)] : []));
  return [...(typeof chdir === "string" ? [chdir] : []), ...logFolders.filter((folder) => !folder.includes("%"))];
}
