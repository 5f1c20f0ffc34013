#!/bin/bash
# Stands in for the supervisor where no Node runs. It starts the workers, requeues on exit 75 and records the exit code.
# Usage: unguarded.sh SETTINGS OBSTACLE SIGNAL COMMAND...
declare submission archive tasks max_requeues max_restarts
declare -a parents
# shellcheck source=/dev/null
source "$1" || exit
obstacle=$2 signalled=$3
shift 3
job=${SLURM_ARRAY_JOB_ID:+${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID}
job=${job:-$SLURM_JOB_ID}
relay=$RECIPE_SIGNAL
[[ $RECIPE_MODE != rank ]] || relay=$(kill -l WINCH)
trap 'signalled=1; scancel --quiet --state=RUNNING --signal="$relay" "$job"' WINCH
trap 'signalled=1; scancel --quiet --state=RUNNING --signal=TERM "$job"' TERM

latest() { find "$1/attempts/" -maxdepth 1 -name '[0-9]*' -printf '%f\n' | sort -n | tail -n 1; }
use_attempt() { export RECIPE_ATTEMPT=$1; here=$RECIPE_RUN_DIR/attempts/$1; }
next_attempt() {
  local draft=$RECIPE_RUN_DIR/attempts/.next
  mkdir -p "$draft" && cp "$here"/{plan.json,submission} "$draft" || exit
  [[ ! -e $here/allow-changes ]] || : >"$draft/allow-changes"
  use_attempt $((RECIPE_ATTEMPT + 1))
  mv -T "$draft" "$here" || exit
}
# record CODE CAUSE MESSAGE [MORE_FIELDS]
record() {
  printf '{"code":%d,"time":%d,"rank":%s,"cause":"%s"%s%s}\n' "$1" "$(date +%s)" "${rank:-null}" "$2" \
    "${3:+,\"message\":\"$3\"}" "${4:+,$4}" >"$here/.exit" && mv "$here/.exit" "$here/exit.json"
}
give_up() { record 1 "$1" "$2"; exit 1; }
make_link() {
  local path=$RECIPE_PROJECT_DIR/$1
  # Beyond another link lie the user's own files.
  [[ $(realpath -m "${path%/*}")/ == "$(realpath "$RECIPE_PROJECT_DIR")"/* ]] ||
    { echo "$1 lies under another symbolic link" >&2; return 1; }
  mkdir -p "${path%/*}" && rm -rf "$path" && ln -s "$2" "$path"
}

use_attempt "$(latest "$RECIPE_RUN_DIR")"
[[ $(<"$here/submission") == "$submission" ]] || exit 1
if [[ -d $here/logs ]]; then # Slurm has started this job before.
  ending=(lost "the job was killed, or its node failed")
  ! tail -n 5 "$RECIPE_RUN_DIR/slurm.log" | grep -q 'DUE TO PREEMPTION' || ending=(preempted "the job was preempted, and killed before it had saved")
  [[ -e $here/exit.json ]] || record 137 "${ending[@]}" '"next":"requeue"'
  grep -q '"next"' "$here/exit.json" || { grep -q '"succeeded":true' "$here/exit.json"; exit; }
  [[ ! -e $here/stop.json ]] || exit 1
  next_attempt
  ((${SLURM_RESTART_COUNT:-0} <= max_requeues)) || give_up exited "launcher.max_requeues was reached"
fi
for parent in "${parents[@]}"; do
  grep -qs '"succeeded": *true' "$parent/attempts/$(latest "$parent")/exit.json" ||
    give_up cancelled "not started, because ${parent##*/} did not succeed"
done
[[ $obstacle || $(sha256sum <"$archive") == "$(basename "$archive" .tar) "* ]] || obstacle="the code on the cluster is damaged or gone"
[[ $obstacle ]] || { mkdir -p "$RECIPE_PROJECT_DIR" && tar --skip-old-files -xmf "$archive" -C "$RECIPE_PROJECT_DIR" && make_links; } ||
  obstacle="the code could not be unpacked, or a link could not be made"
MASTER_ADDR=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | head -n 1)

for ((restarts = 0; ; restarts++)); do
  mkdir -p "$here"/{logs,events,ended} || exit
  code=1 rank='' cause=exited message=$obstacle more=''
  if [[ ! $obstacle ]]; then
    export MASTER_ADDR MASTER_PORT=$((20000 + (SLURM_JOB_ID + RECIPE_ATTEMPT * 101) % 10000)) TORCHELASTIC_RESTART_COUNT=$restarts
    (cd "$RECIPE_PROJECT_DIR" && exec "$@") &
    while kill -0 $! 2>/dev/null; do wait $!; done
    read -r code rank _ <<<"$(readlink "$here/ended/first")"
    reports=("$here"/ended/*.{0,75})
    [[ $code ]] || { [[ ${reports[*]} == *[0-9].75* ]] && code=75; } || code=0
    (($(find "$here/ended" -type f | wc -l) == tasks)) || [[ $rank ]] || code=1
  fi
  slurm=$(scontrol -o show job "$job") requeue=(Incomplete)
  [[ $slurm =~ \ Restarts=([0-9]+) ]] && requeued=$((BASH_REMATCH[1] > ${SLURM_RESTART_COUNT:-0}))
  if ((code == 0)) && grep -qs '"type":"train_end".*"reason":"finished"' "$here/events/rank-0.jsonl"; then cause=exited
  elif [[ $slurm == *" Reason=TimeLimit "* ]]; then cause=timeout message="the job ran out of time" requeue=()
  elif ((requeued)) || [[ $slurm == *" PreemptTime="[0-9]* ]]; then cause=preempted message="the job was preempted"
  elif [[ $slurm && $slurm != *" JobState=RUNNING "* ]]; then cause=cancelled
  elif [[ $signalled && ($code == 75 || ! $RECIPE_IGNORED_SIGNAL || -e $here/handles-warning) ]]; then cause=timeout message="the job ran out of time"
  fi
  if grep -qsv '"reason": *"stalled"' <(grep -s '"reason"' "$here/stop.json"); then cause=${cause/preempted/exited}
  elif grep -qs '^{"type":"check".*"ok":false' "$here"/events/*; then :
  elif [[ $cause == preempted || $cause$code == timeout75 ]] && ((${SLURM_RESTART_COUNT:-0} < max_requeues)); then more='"next":"requeue"'
  elif [[ $cause == exited && $code != 0 && $code != 75 && ! $obstacle ]] && ((restarts < max_restarts)); then more='"next":"restart"'
  elif [[ $cause$code == exited0 ]] && ! grep -qs '"reason":"stop_on_step"' "$here/events/rank-0.jsonl"; then more='"succeeded":true'
  fi
  record "$code" "$cause" "$message" "$more"
  [[ $more == *restart* ]] || break
  next_attempt
done
trap '' TERM # The requeue sends it to scontrol too.
[[ $more != *requeue* ]] || ((requeued)) || scontrol requeue "${requeue[@]}" "$job"
[[ $more == *succeeded* ]] || exit $((code ? code : 1))
