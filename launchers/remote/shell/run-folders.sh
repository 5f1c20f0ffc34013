# shellcheck shell=bash
# The functions that submit and read run folders on any cluster. Each remote command sets these variables before its calls.
declare recipe_dir recipe_submission recipe_budget sent
declare -a recipe_resumed

# Submits once, however often it is run and wherever the link is cut: whoever makes the lock does the work, and goes on
# without the link. The others wait for it. The run folders and the scripts come on stdin, as a gzipped tar.
submit_once() {
  local job=$recipe_dir/jobs/$recipe_submission
  { mkdir -p "$job" && (umask 077 && exec cat >"$job/upload.$$") && gzip -t <"$job/upload.$$"; } || { rm -f "$job/upload.$$"; exit 1; }
  trap '' HUP PIPE
  if mkdir "$job/lock" 2>/dev/null; then
    { check_attempts && tar -xzmf "$job/upload.$$" -C "$recipe_dir" && flush && submit_all; } </dev/null >/dev/null 2>"$job/errors"
    : >"$job/done"
  fi
  rm -f "$job/upload.$$"
  until [[ -e $job/done ]]; do
    ((SECONDS < 300)) || { echo "the submission has not ended after five minutes" >&2; exit 1; }
    sleep 0.2
  done
  send_submission "$recipe_submission"
  send_text errors "$(cat "$job/errors")"
}

# The job relies on its run folder. A file system that cannot be flushed, or is too busy, must not stop the submission.
flush() { timeout 10 sync -f "$recipe_dir" 2>/dev/null || true; }

check_attempts() {
  local attempt
  for attempt in "${recipe_resumed[@]}"; do
    [[ ! -e $recipe_dir/$attempt ]] || { echo "$attempt exists: another copy of the run folder has resumed it" >&2; return 1; }
  done
}

# How a submission stands. With "abandon", one that has not begun is kept from ever beginning.
send_submission() {
  local job=$recipe_dir/jobs/$1 state=busy
  if [[ $2 == abandon ]] && mkdir -p "$job" && mkdir "$job/lock" 2>/dev/null; then : >"$job/done"; fi
  [[ ! -e $job/done ]] || state='done'
  [[ $state == 'done' || ! $(find "$job/lock" -maxdepth 0 -mmin +10 2>/dev/null) ]] || state=stuck
  send_text "submission $1" $state
}

# mirror INDEX RUN ATTEMPT [EVENT_FILE SIZE]...: what the run has gained since. Records are read before the events
# and sent after them, so that an attempt never looks finished while events are missing.
mirror() {
  local index=$1 run=$recipe_dir/$2 attempt=$3 here later exit stop file
  local -A known=()
  shift 3
  while (($#)); do known[$1]=$2; shift 2; done
  for (( ; ; attempt++)); do
    here=$run/attempts/$attempt later='' exit='' stop=''
    : "$run"/attempts/* "$here"/* # Until a folder is listed, NFS remembers which of its files were missing.
    [[ ! -d $run/attempts/$((attempt + 1)) ]] || later=1
    [[ ! -e $here/exit.json ]] || IFS= read -rd '' exit <"$here/exit.json"
    [[ ! -e $here/stop.json ]] || { IFS= read -rd '' stop <"$here/stop.json"; stop+=' '; }
    [[ ! -d $here/logs ]] || send_text "begun $index" ''
    [[ ! $later$exit ]] || send_text "closed $index" ''
    for file in "$here"/events/rank-*.jsonl; do
      send_file "events $index ${file##*/} ${known[${file##*/}]:-0}" "$file" "${known[${file##*/}]:-0}" "$recipe_budget"
      (((recipe_budget -= sent) > 0)) || { send_text more ''; exit; }
    done
    [[ ! $stop ]] || send_text "stop $index" "$stop"
    [[ ! $exit ]] || send_text "exit $index" "$exit"
    [[ $exit != *'"code":'[1-9]*'"rank":null,"cause":"exited"'* ]] || send_text "log $index" "$(tail -n 5 "$run/slurm.log")"
    [[ $later ]] || return 0
    send_text "attempt $index" ''
    known=()
  done
}

# request_stop RUN JSON: a stall gives way to any later reason, and any other first reason stands.
request_stop() {
  local attempts=$recipe_dir/$1/attempts attempt latest=0 file
  for attempt in "$attempts"/*; do [[ ! -d $attempt ]] || ((${attempt##*/} < latest)) || latest=${attempt##*/}; done
  file=$attempts/$latest/stop.json
  [[ -d $attempts/$latest ]] || return 0
  [[ ! -e $file ]] || grep -q '"reason": *"stalled"' "$file" || return 0
  # On a full disk the file stays empty, which also reads as a cancellation.
  printf '%s\n' "$2" >"$file.$$"
  mv -f "$file.$$" "$file"
}
