# One task of srun: torchrun's variables, a log of its own, and a note of how it ended.
run_task() {
  local rank=$SLURM_PROCID processes=1 pid code
  export NNODES=$RECIPE_NODES GROUP_WORLD_SIZE=$RECIPE_NODES NODE_RANK=$SLURM_NODEID GROUP_RANK=$SLURM_NODEID
  export LOCAL_WORLD_SIZE=$RECIPE_RANKS_PER_NODE TORCH_NCCL_ASYNC_ERROR_HANDLING=${TORCH_NCCL_ASYNC_ERROR_HANDLING:-1}
  if [[ $RECIPE_MODE == rank ]]; then
    export RANK=$SLURM_PROCID LOCAL_RANK=$SLURM_LOCALID WORLD_SIZE=$SLURM_NTASKS
    export ROLE_NAME=default ROLE_RANK=$RANK ROLE_WORLD_SIZE=$WORLD_SIZE TORCHELASTIC_RUN_ID=${RECIPE_RUN_DIR##*/}
  else
    unset RANK LOCAL_RANK WORLD_SIZE
    processes=$RECIPE_RANKS_PER_NODE
  fi
  local threads=$((${SLURM_CPUS_PER_TASK:-SLURM_CPUS_ON_NODE * processes / RECIPE_RANKS_PER_NODE} / processes))
  export OMP_NUM_THREADS=${OMP_NUM_THREADS:-$((threads > 0 ? threads : 1))}
  set_environment
  export PYTHONPATH=$RECIPE_PACKAGE_DIR/worker${PYTHONPATH:+:$PYTHONPATH}

  # Slurm signals every process of a task, data loaders too. WINCH does them no harm, so it carries word to this shell.
  local here=$RECIPE_RUN_DIR/attempts/$RECIPE_ATTEMPT
  trap : INT TERM USR1 USR2
  trap 'if [[ -e $here/stop.json ]]; then kill -KILL "$pid"; else kill -s "$RECIPE_SIGNAL" "$pid"; fi' WINCH
  start "$@" "$here" 2>>"$here/logs/rank-$rank.log"
  finish
  # A rank that has saved and stopped must look fine to srun, which would kill those that are still saving.
  case $code in
    0) ;;
    75) : >>"$here/stopped" ;;
    *) (set -C; echo "$code $rank" >"$here/first-failure") 2>/dev/null; return "$code" ;;
  esac
}

# `start` sets pid, and `finish` sets code. Between them traps run, which could make `wait` lose the exit code.
start() {
  exec 9< <(
    trap : INT TERM USR1 USR2
    [[ ! $RECIPE_IGNORED_SIGNAL ]] || trap '' "$RECIPE_IGNORED_SIGNAL"
    (echo "$BASHPID" && exec "$@" >&2)
    echo $?
  )
  read -r -u 9 pid
}

# finish [COMMAND]: runs COMMAND now and then. A trap that waits for anything is cut off when `read` times out.
finish() {
  local part text=''
  until read -r -t 0.2 -u 9 part || (($? <= 128)); do text+=$part; "$@"; done
  code=$text$part
  code=${code:-137}
}

begin_job() {
  # The last task of an array has the array's own id, which would address all of them.
  recipe_job=${SLURM_ARRAY_JOB_ID:+${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID}
  recipe_job=${recipe_job:-$SLURM_JOB_ID}
  recipe_warned='' recipe_terminated='' recipe_owes_warning='' recipe_owes_term=''
  local rank=null succeeded=false failure=''
  trap 'recipe_warned=1 recipe_owes_warning=1' USR1 USR2
  trap 'recipe_warned=1 recipe_terminated=1 recipe_owes_term=1' TERM

  export RECIPE_ATTEMPT
  RECIPE_ATTEMPT=$(latest_attempt "$RECIPE_RUN_DIR")
  recipe_here=$RECIPE_RUN_DIR/attempts/$RECIPE_ATTEMPT
  [[ $(<"$recipe_here/submission") == "$recipe_submission" ]] || exit 1 # The run was resumed by another job.
  if [[ -d $recipe_here/logs ]]; then
    # This job has run before. Slurm requeues on its own too, without asking how that ended.
    [[ -e $recipe_here/exit.json ]] || write_exit 137 lost "the job was killed, or its node failed" requeue
    grep -q '"next"' "$recipe_here/exit.json" || { grep -q '"succeeded":true' "$recipe_here/exit.json"; exit; }
    [[ ! -e $recipe_here/stop.json ]] || exit 1
    next_attempt
    ((${SLURM_RESTART_COUNT:-0} <= recipe_max_requeues)) || give_up "launcher.max_requeues was reached"
  fi
  mkdir -p "$recipe_here"/{logs,events} || exit
  trap '[[ -e $recipe_here/exit.json ]] || give_up "the script of the job ended early"' EXIT

  # Slurm starts the child of a failed job if it has forgotten that job.
  local parent
  for parent in "${recipe_after[@]}"; do
    grep -qs '"succeeded":true' "$parent/attempts/$(latest_attempt "$parent")/exit.json" && continue
    write_exit 1 cancelled "not started, because ${parent##*/} did not succeed"
    exit 1
  done
  unpack_code || cannot_start "the code could not be unpacked, or a link could not be made"
}

# A preemption or a cancellation kills whatever is running, and that is no failure of its own.
cannot_start() {
  trap - ERR
  # This shell may be the last to get TERM.
  [[ $(scontrol -o show job "$recipe_job") != *" JobState=COMPLETING "* ]] || recipe_terminated=1
  [[ $recipe_terminated ]] || give_up "$1"
  run_attempts
}

latest_attempt() { ls "$1/attempts" | sort -n | tail -n 1; }

next_attempt() {
  local draft=$RECIPE_RUN_DIR/attempts/.next previous=$recipe_here
  RECIPE_ATTEMPT=$((RECIPE_ATTEMPT + 1))
  recipe_here=$RECIPE_RUN_DIR/attempts/$RECIPE_ATTEMPT
  mkdir -p "$draft"/{logs,events} && { [[ ! -e $previous/allow-changes ]] || : >"$draft/allow-changes"; }
  cp "$previous"/{plan.json,submission} "$draft" && mv -T "$draft" "$recipe_here" || exit
}

unpack_code() {
  local draft=$RECIPE_RUN_DIR/work/.draft
  if [[ ! -d $RECIPE_PROJECT_DIR ]]; then
    rm -rf "$draft" && mkdir -p "$draft" && tar -xmf "$recipe_code" -C "$draft" && mv "$draft" "$RECIPE_PROJECT_DIR" || return
  fi
  make_links
}

make_link() {
  local path=$RECIPE_PROJECT_DIR/$1
  # Beyond another link lie the user's own files.
  [[ $(realpath -m "${path%/*}")/ == "$(realpath "$RECIPE_PROJECT_DIR")"/* ]] ||
    { echo "$1 lies under another symbolic link" >&2; return 1; }
  mkdir -p "${path%/*}" && rm -rf "$path" && ln -s "$2" "$path"
}

# A signal stays owed to the workers until the controller has taken it.
pass_on_signals() {
  [[ ! $recipe_owes_warning ]] || { pass_on_warning && recipe_owes_warning=''; } || sleep 1
  [[ ! $recipe_owes_term ]] || { pass_on_term && recipe_owes_term=''; } || sleep 1
}

pass_on_warning() {
  local signal=$RECIPE_SIGNAL
  [[ $RECIPE_MODE != rank ]] || signal=$(kill -l WINCH)
  scancel --quiet --signal="$signal" "$recipe_job"
}

pass_on_term() {
  local slurm
  slurm=$(scontrol -o show job "$recipe_job") || return
  # Where Slurm is ending the job, it has told the tasks itself.
  [[ $slurm != *" JobState=RUNNING "* ]] || scancel --quiet --signal=TERM "$recipe_job"
}

run_attempts() {
  set +eu
  export MASTER_ADDR MASTER_PORT TORCHELASTIC_RESTART_COUNT TORCHELASTIC_MAX_RESTARTS=$recipe_max_restarts
  MASTER_ADDR=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | head -n 1)
  while :; do
    local code=143 rank=null cause=exited message='' next='' succeeded=false verdict=passed failure='' slurm=''
    [[ $recipe_terminated || -e $recipe_here/stop.json ]] || run_workers
    decide
    write_exit "$code" "$cause" "$message" "$next"
    [[ $next == restart ]] || break
    next_attempt
  done
  if [[ $next == requeue ]]; then
    requeue || write_exit "$code" "$cause" "$message, and Slurm would not requeue it"
  elif requeued_by_slurm; then
    scancel "$recipe_job"
  fi
  $succeeded || exit $((code ? code : 1))
}

run_workers() {
  cd "$RECIPE_PROJECT_DIR" || give_up "the working folder is gone"
  MASTER_PORT=$((20000 + (SLURM_JOB_ID + RECIPE_ATTEMPT * 101) % 10000))
  while grep -qs "$(printf ':%04X ' $MASTER_PORT)" /proc/net/tcp{,6}; do MASTER_PORT=$((20000 + RANDOM % 10000)); done
  TORCHELASTIC_RESTART_COUNT=$(restarts)
  local pid monitor=''
  start_workers
  if has_node; then
    NODE_OPTIONS='' node "$RECIPE_PACKAGE_DIR/dist/job-monitor.mjs" "$RECIPE_RUN_DIR" "$recipe_job" &
    monitor=$!
  fi
  finish pass_on_signals
  if [[ -s $recipe_here/first-failure ]]; then
    read -r code rank <"$recipe_here/first-failure"
  elif ((code == 0)) && [[ -e $recipe_here/stopped ]]; then
    code=75
  fi
  # Having reported its stop, a command may exit 0, and Python may die of a second TERM on its way out.
  [[ $code != 0 && $code != 143 || $(train_end "$RECIPE_ATTEMPT" reason) != SIG* ]] || code=75 rank=null
  [[ $monitor ]] || return 0
  echo "$code" >"$recipe_here/workers-ended"
  while kill -0 "$monitor" 2>/dev/null; do wait "$monitor"; done
  # `passed`, `unjudged`, or a callback's failure as a JSON string.
  verdict=$(cat "$recipe_here/verdict" || echo unjudged)
  [[ $verdict != '"'* ]] || failure=$verdict
}

# Sets cause, message, next and succeeded.
decide() {
  local try reason asked
  reason=$(train_end "$RECIPE_ATTEMPT" reason)
  for try in 1 2 3; do slurm=$(scontrol -o show job "$recipe_job") && break; sleep "$try"; done
  asked=$(sed -n 's/.*"reason": *"\([a-z]*\)".*/\1/p' "$recipe_here/stop.json" 2>/dev/null | head -n 1)

  if [[ $asked ]]; then
    [[ $asked != cancelled ]] || cause=cancelled
  elif [[ $code == 0 && $reason ]]; then cause=exited
  elif [[ $slurm == *" Reason=TimeLimit "* ]]; then cause=timeout
  elif requeued_by_slurm || [[ $slurm == *" PreemptTime="[0-9]* ]]; then cause=preempted
  elif [[ $slurm && $slurm != *" JobState=RUNNING "* ]]; then cause=cancelled
  elif [[ ! $slurm && $recipe_terminated ]]; then cause=lost
  elif [[ $code == 75 && ! $recipe_warned && ! $reason ]]; then message="a worker exited with code 75, unasked to stop"
  elif [[ $code == 75 || ($recipe_warned && $code == $((128 + $(kill -l "$RECIPE_SIGNAL")))) ]]; then cause=timeout
  elif [[ $recipe_terminated ]]; then cause=cancelled
  elif [[ $code == 0 ]] && caught_warning; then cause=timeout
    message="the program caught the time limit's warning and exited 0, so it may not have finished. Exit 75 to be requeued"
  fi

  [[ $cause != timeout || $message ]] || message="the job ran out of time"
  [[ $cause != preempted ]] || message="the job was preempted"
  if [[ $cause == preempted || ($cause == timeout && $code == 75) ]]; then
    if ((${SLURM_RESTART_COUNT:-0} >= recipe_max_requeues)); then
      message+=", and was not requeued: launcher.max_requeues is $recipe_max_requeues"
    elif [[ $failure ]] || check_failed; then
      message+=", and was not requeued: a callback failed"
    elif ! made_progress; then
      message+=", and was not requeued: this attempt made no progress"
    else
      next=requeue
    fi
  elif [[ $cause == exited && $code != 0 && $code != 75 && ${asked:-stalled} == stalled && ! $recipe_terminated ]]; then
    (($(restarts) >= recipe_max_restarts)) || check_failed || next=restart
  elif [[ $cause == exited && $code == 0 && ! $asked && $verdict == passed && $reason != stop_on_step ]]; then
    check_failed || succeeded=true
  fi
}

# A warning that was asked for kills a program that has no handler. Of the default one, the worker leaves a note.
caught_warning() {
  [[ $recipe_warned && ! $recipe_owes_warning && (! $RECIPE_IGNORED_SIGNAL || -e $recipe_here/handles-warning) ]]
}

# A field of an attempt's train_end event.
train_end() {
  grep -s '"type": *"train_end"' "$RECIPE_RUN_DIR/attempts/$1/events/rank-0.jsonl" | tail -n 1 |
    sed -n 's/.*"'"$2"'": *"\?\([A-Za-z_0-9]*\).*/\1/p'
}

# A program that does not report gets the benefit of the doubt.
made_progress() {
  local now before
  now=$(train_end "$RECIPE_ATTEMPT" step) before=$(train_end $((RECIPE_ATTEMPT - 1)) step)
  [[ ! $now ]] || ((now > ${before:-0}))
}

check_failed() { grep -qs '"type": *"check".*"ok": *false' "$recipe_here"/events/*.jsonl; }

restarts() { cat "$RECIPE_RUN_DIR"/attempts/*/exit.json 2>/dev/null | grep -c "\"job\":\"$recipe_job\".*\"next\":\"restart\""; }

requeued_by_slurm() { [[ $slurm =~ \ Restarts=([0-9]+) ]] && ((BASH_REMATCH[1] > ${SLURM_RESTART_COUNT:-0})); }

# A plain requeue would bring a cancelled job back to life, but only it works once the time limit has struck.
requeue() {
  if requeued_by_slurm; then return 0; fi # In a trap, a bare return gives the code that set it off.
  [[ $slurm != *" Requeue=0 "* ]] || return 1
  if [[ $slurm == *" Reason=TimeLimit "* ]]; then scontrol requeue "$recipe_job"; else scontrol requeue Incomplete "$recipe_job"; fi
}

# write_exit CODE CAUSE MESSAGE [NEXT]
write_exit() {
  local more=${3:+,\"message\":\"$3\"}${4:+,\"next\":\"$4\"}${failure:+,\"failed_in_job\":$failure}
  printf '{"code":%d,"time":%d,"rank":%s,"cause":"%s","job":"%s","succeeded":%s%s}\n' \
    "$1" "$(date +%s)" "${rank:-null}" "$2" "$recipe_job" "${succeeded:-false}" "$more" >"$recipe_here/.exit" &&
    mv "$recipe_here/.exit" "$recipe_here/exit.json"
}

give_up() {
  rank=null succeeded=false failure='' write_exit 1 exited "$1"
  exit 1
}
