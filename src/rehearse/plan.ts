import type { Plan } from "../../schemas/plan.ts";
import { resealed } from "../plan/plan-file.ts";
import type { Schedule } from "./schedule.ts";

/** The documented variables with which each tracker's client is switched off, or made to write into the run's folder. */
const NO_TRACKERS = {
  WANDB_MODE: "disabled",
  WANDB_ERROR_REPORTING: "false",
  MLFLOW_TRACKING_URI: "file://${run:dir}/mlruns",
  MLFLOW_REGISTRY_URI: "file://${run:dir}/mlruns",
  MLFLOW_ALLOW_FILE_STORE: "true",
  MLFLOW_DISABLE_TELEMETRY: "true",
  // The local store has none of the server's runs.
  MLFLOW_RUN_ID: "",
  MLFLOW_EXPERIMENT_ID: "",
  COMET_START_ONLINE: "0",
  COMET_MODE: "OFFLINE",
  COMET_OFFLINE_DIRECTORY: "${run:dir}/comet",
  NEPTUNE_MODE: "offline",
  CLEARML_OFFLINE_MODE: "1",
  SWANLAB_MODE: "disabled",
};

/** Without this limit, a program that reports nothing would train to its end. */
const START_TIMEOUT = "10m";

/** The plan of one of a rehearsal's runs. The worker carries out the schedule, and the config stays as it is. */
export function rehearsalPlan(plan: Plan, schedule: Schedule | { steps: number }): Plan {
  const { env, start_timeout = START_TIMEOUT } = plan.launcher;
  const written = Object.entries(schedule).map(([name, step]) => `${name}=${step}`);
  return resealed({
    ...plan,
    // They would judge runs that are cut short on purpose, and a custom one may post what it sees.
    callbacks: [],
    launcher: {
      ...plan.launcher,
      max_restarts: 0,
      max_retries: 0,
      start_timeout,
      env: { ...env, ...NO_TRACKERS, RECIPE_REHEARSAL: written.join(",") },
    },
  });
}
