# shellcheck shell=bash
# The Python environments that `recipe setup --on` builds. Each user has a folder of them in the cluster's dir:
#   HASH/            an environment. Its recipe-files.txt lists its files, and is written last.
#   latest/OWNER     a link to the environment that a project, or the trainer, last had.
#   builds/HASH/N/   the Nth try to build it: its input, its log, its process and its exit code.
declare -g recipe_dir # The pre-flight runs this file inside a function.
environments=$recipe_dir/python/$(id -un 2>/dev/null || id -u)

list_files() { (cd "$1" && find . -name __pycache__ -prune -o ! -type d -print | LC_ALL=C sort); }

# environment_state HASH: prints whole, absent, unfinished, or damaged and how.
environment_state() {
  local path=$environments/$1 lost
  if [[ -s $path/recipe-files.txt ]]; then
    lost=$(list_files "$path" | LC_ALL=C comm -13 - "$path/recipe-files.txt")
    if [[ $lost ]]; then echo "damaged it has lost $(wc -l <<<"$lost") of its files, such as $(head -n 1 <<<"$lost" | cut -c 3-)"
    elif [[ ! -x $path/bin/python ]]; then echo "damaged the Python that it was built on, $(readlink "$path/bin/python"), is gone"
    else echo whole; fi
  elif [[ -e $environments/builds/$1/unfinished ]]; then echo unfinished
  elif [[ -e $path ]]; then echo 'damaged it has lost the list of its files'
  else echo absent; fi
}

remember_environment() {
  [[ $(readlink "$environments/latest/$1") == "../$2" ]] ||
    { mkdir -p "$environments/latest" && ln -sfn "../$2" "$environments/latest/$1"; } 2>/dev/null
}

# send_environment LABEL OWNER HASH COMMAND...: the environment with this hash, or else the one that OWNER last had.
# It sends "environment LABEL HASH" with the state, and what the environment's Python says when it is given COMMAND.
send_environment() {
  local hash=$3 state=absent latest=''
  [[ ! $2 ]] || latest=$(readlink "$environments/latest/$2")
  [[ ! $hash ]] || state=$(environment_state "$hash")
  if [[ $state == absent || $state == unfinished ]] && [[ $latest && $latest != "../$hash" ]]; then
    hash=${latest#../} state=$(environment_state "${latest#../}")
  fi
  [[ $state != absent || $latest != "../$hash" ]] || state='damaged its folder is gone'
  [[ $state != whole || ! $2 ]] || remember_environment "$2" "$hash"
  send_text "environment $1 $hash" "$state"$'\n'"$environments/$hash"
  [[ $state != whole ]] || send_result "python $1" "$environments/$hash/bin/python" "${@:4}"
}

# is_building TRY: a process on another login node cannot be seen, so there its heartbeat decides.
is_building() {
  local host group
  [[ -d $1 && ! -e $1/exit ]] || return 1
  read -r host group 2>/dev/null <"$1/process"
  [[ $host != "$HOSTNAME" ]] || kill -0 -- "-$group" 2>/dev/null || return 1
  # Both times come from the file server's clock.
  touch "$1/now" && (($(stat -c %Y - <"$1/now") - $(stat -c %Y - <"$1/heartbeat" || echo 0) < 60))
} 2>/dev/null

# start_build HASH FORCE COMMAND...: joins the build that is under way, or starts one that outlives the link. The input
# comes on stdin, as a gzipped tar. Of two that try to rename their draft to the same number, only one succeeds.
start_build() {
  local builds=$environments/builds/$1 number=0 try draft state
  draft=$builds/.draft.$HOSTNAME.$$
  { mkdir -p "$draft/input" && chmod 700 "$draft" && tar -xzmf - -C "$draft/input" && : >"$draft/log"; } ||
    { rm -rf "$draft"; return 1; }
  while [[ -e $builds/$((number + 1)) ]]; do ((++number)); done
  if ! is_building "$builds/$number"; then
    state=$(environment_state "$1")
    send_text state "$state"
    [[ $state != whole || $2 ]] || { rm -rf "$draft"; return 0; }
    try=$builds/$((++number))
    if touch "$draft/heartbeat" && mv -T "$draft" "$try" 2>/dev/null; then
      set -m
      (set +m; trap '' HUP; supervise_build "$environments/$1" "$try" "${@:3}") </dev/null >>"$try/log" 2>&1 &
      set +m
      echo "$HOSTNAME $!" >"$try/process.new" && mv "$try/process.new" "$try/process"
      send_text started ''
    fi
  fi
  rm -rf "$draft"
  send_text build "$builds/$number"
}

# supervise_build PATH TRY COMMAND...: an environment cannot be moved, so the old one is set aside until the new one is whole.
supervise_build() {
  local path=$1 try=$2 builds=${2%/*} builder=$BASHPID code=0
  while kill -0 "$builder" && touch -c "$try/heartbeat"; do sleep 5; done &>/dev/null &
  if [[ -e $path && (! -e $builds/unfinished || -s $path/recipe-files.txt) ]]; then
    { rm -rf "$builds/old" && mv -T "$path" "$builds/old"; } || { echo 1 >"$try/exit"; return; }
  fi
  : >"$builds/unfinished"
  (rm -rf "$path" && cd "$try/input" && build "${@:3}") || code=$?
  if ((code != 0)); then rm -rf "$path"; [[ ! -e $builds/old ]] || mv -T "$builds/old" "$path"; fi
  rm -rf "$builds"/{unfinished,old,cache} "$try"/{input,uv,pip}
  echo "$code" >"$try/exit.new" && mv "$try/exit.new" "$try/exit"
}

# build PYTHON_RANGE PTH_LINE UV_ARGUMENT...
build() {
  local uv pins=() site
  find_uv || return
  unset VIRTUAL_ENV CONDA_PREFIX UV_SYSTEM_PYTHON
  # A home folder is often too small for PyTorch, and a purge may have left a lasting cache with half a package.
  export UV_CACHE_DIR=$builds/cache UV_PYTHON_INSTALL_DIR=${UV_PYTHON_INSTALL_DIR:-$environments/interpreters}
  export UV_PROJECT_ENVIRONMENT=$path UV_PYTHON_PREFERENCE=${UV_PYTHON_PREFERENCE:-system} NO_COLOR=1
  # Login nodes have many cores, and a low limit on each user's threads.
  export UV_CONCURRENT_INSTALLS=${UV_CONCURRENT_INSTALLS:-4} RAYON_NUM_THREADS=${RAYON_NUM_THREADS:-4}
  rm -rf "$builds/cache"
  [[ ! $1 ]] || export UV_PYTHON=${UV_PYTHON:-$1}
  "$uv" venv "$path" || return
  export UV_PYTHON=$path/bin/python
  # A damaged environment gets back the versions that it had, since runs may be resumed in it.
  if [[ $3 == pip && $state != whole && -s $builds/versions.txt ]]; then
    cp "$builds/versions.txt" .recipe-versions.txt && pins=(--constraint=.recipe-versions.txt)
  fi
  "$uv" "${@:3}" "${pins[@]}" || return
  for site in "$path"/lib/*/site-packages; do [[ ! $2 ]] || printf '%s\n' "$2" >"$site/recipe-project.pth" || return; done
  "$uv" pip freeze --quiet | grep -E '^[^ ]+==' >"$builds/versions.txt"
  list_files "$path" >"$try/files" && mv "$try/files" "$path/recipe-files.txt"
}

find_uv() {
  local python
  for uv in uv ~/.local/bin/uv; do "$uv" --version 2>/dev/null && return; done
  echo 'The cluster has no uv, so it is fetched with pip.'
  uv=$try/uv/bin/uv python=python3
  if ! python3 -m pip --version &>/dev/null; then
    python3 -m venv "$try/pip" || { echo "The cluster's python3 has no pip. Load a Python that has, or uv, in a setup line."; return 1; }
    python=$try/pip/bin/python
  fi
  # The program needs no Python, so an old one will do to fetch it.
  PIP_USER=0 PIP_REQUIRE_VIRTUALENV=0 "$python" -m pip install --disable-pip-version-check --no-cache-dir \
    --only-binary=:all: --ignore-requires-python --target="$try/uv" uv && "$uv" --version
}

# follow_build TRY OFFSET: waits a little for news, and sends the log from OFFSET and how the build stands.
follow_build() {
  local round ending=''
  for ((round = 0; round < 10; round++)); do
    : "$1"/* # Until a folder is listed, NFS remembers which of its files were missing.
    is_building "$1" || { ending=$(cat "$1/exit" 2>/dev/null || echo killed); break; }
    ((round == 0 || $(wc -c <"$1/log") == $2)) || break
    sleep 0.5
  done
  send_file log "$1/log" "$2" 10000000
  [[ ! $ending ]] || send_text ending "$ending"
}
