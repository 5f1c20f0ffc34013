export const code = (text) => `\`${text}\``;
export const fence = (language, text) => `\`\`\`${language}\n${text}\n\`\`\``;

export function table(header, rows) {
  const line = (cells) => `| ${cells.map((cell) => cell.replaceAll("|", "\\|")).join(" | ")} |`;
  return [header, header.map(() => "---"), ...rows].map(line).join("\n");
}

/** A page from its paragraphs. Those that are empty or false are left out. */
export function page(title, source, blocks) {
  const note = `<!-- Generated from ${source} by tests/docs/reference/. Edit the source, and not this page. -->`;
  return `${[`# ${title}`, note, ...blocks].filter(Boolean).join("\n\n")}\n`;
}
