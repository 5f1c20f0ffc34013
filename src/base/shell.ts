/** One word for a POSIX shell, which reads it back as exactly this text. */
export function shellQuote(text: string): string {
  // `=` is left out, because a first word that holds one is an assignment.
  return /^[\w@%+:,./-]+$/.test(text) ? text : `'${text.replaceAll("'", `'\\''`)}'`;
}

/** A path as one shell word, in which a leading `~/` still means the home folder. */
export function shellPath(path: string): string {
  return path.startsWith("~/") ? `~/${shellQuote(path.slice(2))}` : shellQuote(path);
}
