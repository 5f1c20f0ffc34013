# shellcheck shell=bash
# The functions that recipe calls on Slurm's login node. Each remote command sets these variables before its calls.
declare recipe_dir recipe_ids job

# A job that is submitted from within another would inherit its array's id, its memory and its binding to CPUs and GPUs.
leave_allocation() {
  local name
  [[ $SLURM_JOB_ID ]] || return 0
  for name in "${!SLURM_@}" "${!SRUN_@}" "${!PMI@}" CUDA_VISIBLE_DEVICES; do
    [[ $name =~ ^SLURM_(CONF|CONF_SERVER|CLUSTERS|JWT)$ ]] || unset "$name"
  done
}

# submit PART NAME OPTION...: the options repeat the script's, which SBATCH_* variables would otherwise beat.
submit() {
  local id=$job/$1.id
  if ! sbatch --parsable "${@:3}" "$job/$1.sbatch" >"$id"; then
    # A busy controller may take a job and still fail to say so.
    grep -qi 'timed out' "$job/errors" && squeue -h -u "$(id -un)" -n "$2" -o %F | head -n 1 >"$id"
  fi
  previous=$(grep -oE '^[0-9]+' "$id" | tail -n 1)
  [[ $previous ]]
}

# What Slurm has been given for a submission.
send_ids() {
  local job=$recipe_dir/jobs/$1 file line
  for file in "$job"/*.id; do
    line=$(grep -sE '^[0-9]+(;.*)?$' "$file" | tail -n 1)
    [[ $line ]] || continue
    recipe_ids+=${recipe_ids:+,}${line%;*}
    send_text "id $1 $(basename "$file" .id)" "$line"
  done
}

send_queue() {
  [[ ! $recipe_ids ]] || send_result queue squeue --noheader --array --states=all --user="$(id -un)" --jobs="$recipe_ids" --format='%i|%T|%r|%j'
}

# Names a run that a submission waited for, and that has no record of success.
send_blocker() {
  local parent
  [[ -e $recipe_dir/jobs/$1/after ]] || return 0
  while IFS= read -r parent; do
    parent=${parent#\~/}
    grep -qs '"succeeded": *true' "$parent"/attempts/*/exit.json || { send_text "blocker $1" "${parent##*/}"; return; }
  done <"$recipe_dir/jobs/$1/after"
}

send_log() { send_text "log $1" "$(tail -n 5 "$recipe_dir/$1/slurm.log" 2>/dev/null)"; }

# send_beats RUN_ATTEMPT...: says which of these attempts' heartbeats move. Opening a file makes NFS ask its server.
send_beats() {
  local -A before=()
  local attempt
  beat() { stat -c %y - 2>/dev/null <"$recipe_dir/$1/heartbeat"; } 2>/dev/null
  for attempt; do before[$attempt]=$(beat "$attempt"); done
  [[ ${before[*]} != *[0-9]* ]] || sleep 3
  for attempt; do [[ $(beat "$attempt") == "${before[$attempt]}" ]] || send_text "beating $attempt" ''; done
}
