import { catalog, exitCodes } from "../../../src/cli/catalog.ts";
import { buildProgram } from "../../../src/cli/program.ts";
import { code, fence, page, table } from "./markdown.ts";

export async function commandsPage() {
  const { commands } = await buildProgram(() => true);
  const tasks = Object.entries(catalog);
  const commandNamed = (name) => commands.find((command) => command.name() === name);
  const overview = tasks.flatMap(([task, entries]) =>
    Object.entries(entries).map(([name, { summary }], index) => [
      index === 0 ? task : "",
      `[${code(name)}](#recipe-${name})`,
      sentence(summary),
    ]),
  );
  return page("Commands", "src/cli/", [
    "`recipe help COMMAND` prints the same text in the terminal. Results go to standard output, and progress and errors to standard error. " +
      "[overrides.md](../guides/overrides.md) explains overrides, and [errors.md](../guides/errors.md) the common errors.",
    table(["Task", "Command", "What it does"], overview),
    "## Exit codes",
    "These hold for every command, unless its own section says otherwise.",
    table(["Code", "Meaning"], Object.entries(exitCodes)),
    ...tasks.flatMap(([task, entries]) => [
      `## ${task}`,
      ...Object.keys(entries).flatMap((name) => commandSection(commandNamed(name))),
    ]),
  ]);
}

function commandSection(command) {
  const help = command.createHelp();
  const options = help.visibleOptions(command).filter(({ long }) => long !== "--help");
  const rowOf = (option) => [
    code(option.flags),
    sentence(option.description) + details(option) + (option.mandatory ? " This flag is required." : ""),
  ];
  const argumentRows = command.registeredArguments.map((argument) => [
    code(argument.name()),
    sentence(argument.description) + details(argument),
  ]);
  const groups = [...new Set(options.map(({ helpGroupHeading }) => helpGroupHeading))];
  return [
    `### recipe ${command.name()}`,
    prose(command.description()),
    fence("text", `Usage: ${help.commandUsage(command)}\n${textAfterHelp(command)}`),
    argumentRows.length > 0 && table(["Argument", "Meaning"], argumentRows),
    ...groups.flatMap((heading) => [
      heading ?? (groups[0] && "Other flags:"),
      table(["Flag", "Meaning"], options.filter(({ helpGroupHeading }) => helpGroupHeading === heading).map(rowOf)),
    ]),
  ];
}

function details({ argChoices, defaultValue, envVar }) {
  return [
    argChoices && ` It is one of ${argChoices.map(code).join(", ")}.`,
    defaultValue !== undefined && ` The default is ${code(defaultValue)}.`,
    envVar && ` It can also be set with ${code(envVar)}.`,
  ]
    .filter(Boolean)
    .join("");
}

/** The example, and whatever else `--help` prints below the flags. */
function textAfterHelp(command) {
  let text = "";
  command.emit("afterHelp", { command, error: false, write: (piece) => (text += piece) });
  return text.trimEnd();
}

/** Help is written for a terminal, so its flags, overrides and templates are not yet marked as code. */
const prose = (text) =>
  text.replace(/`[^`]*`|(?<![\w-])(?:--?[a-z][\w-]*|[+~]?[\w.]+=[\w=,.]*\w|~key|\$\{\w+\}|@hydra\.main)/g, (found) =>
    found.startsWith("`") ? found : code(found),
  );

const sentence = (text) => `${prose(text[0].toUpperCase() + text.slice(1))}.`;
