import { join } from "node:path";
import { AUDIENCE_DIR, type Tracker } from "../../../schemas/audience.ts";
import { digest } from "../../base/digest.ts";
import { canonicalJson } from "../../config/json.ts";

export const TRACKER_NAMES = { mlflow: "MLflow", wandb: "W&B", tensorboard: "TensorBoard" };

/** A tracker's folder within a run's. Another server or project gets another, since it has been sent nothing yet. */
export function trackerDir(tracker: Tracker): string {
  const { kind, ...address } = { ...tracker, secrets: null };
  const suffix = kind === "tensorboard" ? "" : `-${digest(canonicalJson(address)).slice(0, 8)}`;
  return join(AUDIENCE_DIR, kind + suffix);
}

/** It exists until the tracker has the whole run, and holds the reason if something has gone wrong. */
export const behindFile = (tracker: Tracker): string => `${trackerDir(tracker)}.behind`;

/** The worker writes it when the program's own logger opens a run in that kind of tracker. */
export const ownLoggerFile = ({ kind }: Tracker): string => join(AUDIENCE_DIR, `own-${kind}.json`);
