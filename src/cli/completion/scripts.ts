// Both ask `recipe` for candidates, add no space after one that goes on (`trainer.`, `lr=`), and fall back on files.

// Bash's own COMP_WORDS is split at = and :, so the raw line is sent. $2 is the piece that bash will replace.
const bash = `
_recipe() {
  local candidate
  COMPREPLY=()
  while IFS= read -r candidate; do
    COMPREPLY+=("$candidate")
    case $candidate in *[=.]) compopt -o nospace 2>/dev/null ;; esac
  done < <(recipe completion bash --line="\${COMP_LINE:0:COMP_POINT}" --tail="$2" 2>/dev/null </dev/null)
}
complete -o default -F _recipe recipe`;

const zsh = `
#compdef recipe
_recipe() {
  local line="\${words[1,CURRENT-1]} $QIPREFIX$PREFIX" candidate
  local -a whole partial
  compset -P '*[=,]'
  for candidate in \${(f)"$(recipe completion zsh --line="$line" --tail="$PREFIX" 2>/dev/null </dev/null)"}; do
    if [[ \${\${candidate//\\\\:/x}%%:*} == *[=.] ]]; then partial+=("$candidate"); else whole+=("$candidate"); fi
  done
  if (( $#whole + $#partial )); then _describe candidate whole -- partial -S ''; else _files; fi
}
if [[ $funcstack[1] == _recipe ]]; then _recipe "$@"; else compdef _recipe recipe; fi`;

export const scripts = { bash: bash.trim(), zsh: zsh.trim() };
export type Shell = keyof typeof scripts;
