// Our output quotes text from workers, files and clusters, whose control characters could rewrite the screen.
// Our own colours pass through the same functions, so they carry a mark that such text cannot know.

const randomParameter = (): number => Math.floor(Math.random() * 10_000);
/** It has the form of a colour code, so that the width of a marked text is still measured rightly. */
const MARKED_ESCAPE = `\x1b[${randomParameter()};${randomParameter()};${randomParameter()};`;
const CONTROL = new RegExp(`${MARKED_ESCAPE.replace("[", "\\[")}|\\r\\n|[\\0-\\x08\\x0b-\\x1f\\x7f-\\x9f]`, "g");

/** Nearly all text has none, and a table of many runs has a great many cells. */
const hasControls = (text: string): boolean => /\p{Cc}/u.test(text);

/** Spells out every control character but newlines, tabs and our own colours. The spelling is also valid in JSON. */
export function escapeControls(text: string): string {
  if (!hasControls(text)) return text;
  return text.replace(CONTROL, (found) => {
    if (found === MARKED_ESCAPE) return found;
    return found === "\r\n" ? "\n" : `\\u${found.charCodeAt(0).toString(16).padStart(4, "0")}`;
  });
}

/** For text that has to stay on one line, such as a table's cell. */
export function escapeLine(text: string): string {
  if (!hasControls(text)) return text;
  return escapeControls(text).replaceAll("\n", "\\n").replaceAll("\t", "\\t");
}

/** The text as it goes to the terminal. */
export function printable(text: string): string {
  return escapeControls(text).replaceAll(MARKED_ESCAPE, "\x1b[");
}

/** Makes a function that colours text into one whose colours `printable` lets through. */
export function ownColour(colour: (text: string) => string): (text: string) => string {
  return (text) => colour(printable(text)).replaceAll("\x1b[", MARKED_ESCAPE);
}
