/** The launcher settings that follow a Hydra application's own config, for the recipe that runs it. */
export function launcherOptionsFor(config: unknown): Record<string, string> {
  const { trainer } = config as { trainer?: { num_nodes?: unknown } };
  return Number.isInteger(trainer?.num_nodes) ? { nodes: "${trainer.num_nodes}" } : {};
}
