import { eventSchema } from "../../schemas/events.ts";
import { Judge } from "../../src/runs/judging/judge.ts";

/**
 * The verdict on a run that ended well. Each attempt is `{ plan, events }`, and `files` maps paths in the run folder
 * to their text, or to a size.
 */
export async function judge(callback, attempts, files = {}, view = {}) {
  const judgement = new Judge(callback);
  let end: { step?: number; reason?: string } = {};
  for (const { plan, events } of attempts) {
    for (const written of events) {
      const event = eventSchema.parse({ time: 0, ...written });
      if (event.type === "train_end") end = event;
      await judgement.onEvent(event, plan);
    }
  }
  const plans = attempts.map(({ plan }) => plan);
  const run = {
    dir: "/run",
    step: end.step,
    reason: end.reason,
    attempts: plans,
    cleaned: false,
    ...filesOf(files),
    ...view,
  };
  await judgement.conclude(plans.at(-1), run);
  const { result, message } = judgement.verdict("complete");
  return `${result}: ${message}`;
}

export function filesOf(files) {
  return {
    list: async (dir) =>
      Object.entries(files)
        .filter(([path, content]) => path.startsWith(`${dir}/`) && content !== undefined)
        .map(([path, content]) => ({ path: path.slice(dir.length + 1), size: content.length ?? content })),
    read: async (path) => files[path]?.toString(),
  };
}

/** The events of an attempt that goes from one step to another. */
export function stretch(from, to, start = {}, reason = "finished") {
  const steps = Array.from({ length: to - from }, (_, index) => ({ type: "step", step: from + index + 1, loss: 1 }));
  return [
    { type: "train_start", step: from, ...start },
    ...steps,
    ...(reason ? [{ type: "train_end", step: to, reason }] : []),
  ];
}
