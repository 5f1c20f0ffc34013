#!/bin/bash
# One task of srun. It gives the worker its rank and a log, and leaves a note of how the worker ended.
# Usage: task.sh [NAME=VALUE]... -- COMMAND...
rank=$SLURM_PROCID here=$RECIPE_RUN_DIR/attempts/$RECIPE_ATTEMPT processes=$RECIPE_RANKS_PER_NODE
# Nodes are numbered in the order of their tasks, which need not be that of Slurm's node list.
node=$SLURM_NODEID first=${SLURM_GTIDS%%,*} last=${SLURM_GTIDS##*,} tasks=1
[[ $RECIPE_MODE != rank ]] || tasks=$RECIPE_RANKS_PER_NODE
[[ ! $first ]] || ((last - first + 1 != tasks)) || node=$((first / tasks))
# The worker replaces this name with rank 0's address, unless the user has set another (see meeting.py).
export RECIPE_FIRST_NODE=$MASTER_ADDR
export NODE_RANK=$node GROUP_RANK=$node TORCH_NCCL_ASYNC_ERROR_HANDLING=${TORCH_NCCL_ASYNC_ERROR_HANDLING:-1}
if [[ $RECIPE_MODE == rank ]]; then
  export RANK=$rank ROLE_RANK=$rank LOCAL_RANK=$SLURM_LOCALID
  processes=1
fi
threads=$((${SLURM_CPUS_PER_TASK:-SLURM_CPUS_ON_NODE * processes / RECIPE_RANKS_PER_NODE} / processes))
export OMP_NUM_THREADS=${OMP_NUM_THREADS:-$((threads > 0 ? threads : 1))}
variables=()
while [[ $1 != -- ]]; do variables+=("$1"); shift; done
shift

# Slurm signals every process of a task, data loaders too. WINCH does them no harm, so it carries word to this shell.
trap : INT TERM USR1 USR2
trap 'if [[ -e $here/stop.json ]]; then kill -KILL "$pid"; else kill -s "$RECIPE_SIGNAL" "$pid"; fi' WINCH

# The worker's id and exit code come through a pipe, because a trap can make `wait` lose the code.
exec 9< <(
  trap : INT TERM USR1 USR2
  [[ ! $RECIPE_IGNORED_SIGNAL ]] || trap '' "$RECIPE_IGNORED_SIGNAL"
  (
    echo "$BASHPID"
    exec >>"$here/logs/rank-$rank.log" 2>&1
    for variable in "${variables[@]}"; do export "${variable?}"; done
    PYTHONPATH=$RECIPE_PACKAGE_DIR/worker${PYTHONPATH:+:$PYTHONPATH} exec "$@" "$here"
  )
  echo $?
)
read -r -u 9 pid
text=''
until read -r -t 0.2 -u 9 part || (($? <= 128)); do text+=$part; done
code=$text$part
# Without its parent, the worker may be lost to Slurm and outlive the job.
[[ $code ]] || { kill -KILL "$pid" 2>/dev/null; code=137; }

# A link and an empty file can be made even on a full disk. Only the first rank to fail can make the link.
((code == 0 || code == 75)) || ln -sT "$code $rank $SLURMD_NODENAME" "$here/ended/first" 2>/dev/null
: >"$here/ended/$rank.$code"
# A rank that has saved and stopped must look fine to srun, which would kill those that are still saving.
exit $((code == 75 ? 0 : code))
