/** Bash functions that print several answers in one output: each a line `SIZE LABEL`, and then SIZE bytes. */
export const SEND_PARTS = `
# send_text LABEL TEXT
send_text() {
  local LC_ALL=C
  printf '%d %s\\n%s' "\${#2}" "$1" "$2"
}

# send_result LABEL COMMAND...: the command's exit code joins the label.
send_result() {
  local text code=0
  text=$("\${@:2}" 2>&1 </dev/null) || code=$?
  send_text "$1 $code" "$text"
}

# send_file LABEL FILE OFFSET MOST: sets sent. The size comes from the open file, as NFS answers stat from its cache.
send_file() {
  sent=0
  [[ -f $2 ]] || return 0
  sent=$(wc -c <"$2") || exit
  sent=$((sent < $3 ? 0 : sent - $3 < $4 ? sent - $3 : $4))
  echo "$sent $1"
  ((sent == 0)) || dd if="$2" iflag=skip_bytes,count_bytes skip="$3" count="$sent" bs=64K status=none || exit
}
`;

export interface Part {
  /** The label's words. */
  label: string[];
  data: Buffer;
}

export function splitParts(output: Buffer): Part[] {
  const parts: Part[] = [];
  for (let at = 0; at < output.length; ) {
    const end = output.indexOf("\n", at);
    const [size = "", ...label] = output.toString("utf8", at, end).split(" ");
    if (!/^\d+$/.test(size)) throw new Error(`unframed output: ${output.toString("utf8", at, at + 200)}`);
    at = end + 1 + Number(size);
    parts.push({ label, data: output.subarray(end + 1, at) });
  }
  return parts;
}
