import type { Box } from "../../schemas/cluster.ts";
import type { Plan } from "../../schemas/plan.ts";
import { counted } from "../../src/base/wording.ts";
import { GPU_QUERY, type MachineGpus, machineGpus } from "../../src/python/gpus.ts";
import type { Finding } from "../../src/runs/launcher.ts";
import { gpuShortage } from "../process/machine/gpu-needs.ts";
import type { LoginNode } from "../remote/login-node.ts";
import { finding, type OwnChecks } from "../remote/preflight.ts";
import { type Answers, answersTo, answerTo, survey } from "../remote/survey.ts";

export interface BoxAnswers extends Answers {
  gpus: MachineGpus;
  warnings: string[];
}

const QUESTIONS = [
  `send_result gpus nvidia-smi ${GPU_QUERY.join(" ")}`,
  '[[ ! ${CUDA_VISIBLE_DEVICES+set} ]] || send_text visible "$CUDA_VISIBLE_DEVICES"',
  "! grep -qsiE '^KillUserProcesses *= *(yes|true|on|1)' /etc/systemd/logind.conf{,.d/*.conf} || send_text logind ''",
];

/** What a box adds to the pre-flight of these plans. */
export function boxChecks(login: LoginNode<Box>, plans: readonly Plan[]): OwnChecks<BoxAnswers> {
  return {
    async ask({ scripts = [], ...others }) {
      const found = await survey(login, { ...others, scripts: [...scripts, QUESTIONS] });
      const gpus = machineGpus(answerTo(found.parts, "gpus"), answersTo(found.parts, "visible")[0]?.text);
      const warnings = answersTo(found.parts, "logind").map(
        () =>
          `warning: ${login.name} may end a user's processes at logout, and so the run (KillUserProcesses in logind.conf). Ask its administrator to add you to KillExcludeUsers.`,
      );
      return { ...found, gpus, warnings };
    },

    findings({ gpus }): Finding[] {
      const shortages = plans.flatMap((plan) => gpuShortage(plan, gpus, login.name) ?? []);
      const count = gpus.visible.length > 0 ? counted(gpus.visible.length, "GPU") : "none, so runs use the CPU";
      const present = gpus.caveat ? `${count}. ${gpus.caveat}` : count;
      return [finding("gpus", [...new Set(shortages)].join("\n"), present)];
    },
  };
}
