export interface Topology {
  nodes: number;
  nodeRank: number;
  ranksPerNode: number;
  masterAddress: string;
  masterPort: number | string;
  runId: string;
  restarts: number;
  maxRestarts: number;
}

/** What torchrun tells one worker. TORCHELASTIC_USE_AGENT_STORE is left out: rank 0 hosts the store, not we. */
export function torchrunEnv(topology: Topology, localRank: number): Record<string, string> {
  const rank = topology.nodeRank * topology.ranksPerNode + localRank;
  const worldSize = topology.nodes * topology.ranksPerNode;
  const variables = {
    RANK: rank,
    LOCAL_RANK: localRank,
    WORLD_SIZE: worldSize,
    LOCAL_WORLD_SIZE: topology.ranksPerNode,
    GROUP_RANK: topology.nodeRank,
    GROUP_WORLD_SIZE: topology.nodes,
    ROLE_NAME: "default",
    ROLE_RANK: rank,
    ROLE_WORLD_SIZE: worldSize,
    MASTER_ADDR: topology.masterAddress,
    MASTER_PORT: topology.masterPort,
    TORCHELASTIC_RUN_ID: topology.runId,
    TORCHELASTIC_RESTART_COUNT: topology.restarts,
    TORCHELASTIC_MAX_RESTARTS: topology.maxRestarts,
    TORCH_NCCL_ASYNC_ERROR_HANDLING: process.env.TORCH_NCCL_ASYNC_ERROR_HANDLING ?? 1,
  };
  return Object.fromEntries(Object.entries(variables).map(([name, value]) => [name, String(value)]));
}
