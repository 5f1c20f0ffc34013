import { basename } from "node:path";
import { html, type Markup } from "../../parts/html.ts";
import type { Address } from "../address.ts";
import type { LiveProject } from "../data/project.ts";
import { notice } from "./widgets.ts";

export interface Visit {
  project: LiveProject;
  address: Address;
}

export interface View {
  title: string;
  body: Markup;
}

/** The whole page. Its script asks for the same address again and again, and takes over what has changed in `main`. */
export function framed({ project, address }: Visit, { title, body }: View): string {
  const name = basename(project.workspace.dir);
  const tab = (path: string, text: string): Markup =>
    html`<a href="${address.to(path)}" ${address.path === path && html`aria-current="page"`}>${text}</a>`;
  const troubles = project
    .troubles()
    .map(({ place, problem }) =>
      notice(`What is shown of ${place} may be out of date. Reload this page to ask it again.\n${problem}`),
    );
  return html`<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>${title} · ${name}</title>
<link rel="icon" href="${address.to("/icon.svg")}">
<link rel="stylesheet" href="${address.to("/ui.css")}">
<script type="module" src="${address.to("/ui.js")}"></script>
</head>
<body>
<nav aria-label="Views"><strong><img src="${address.to("/icon.svg")}" alt="">${name}</strong>
${tab("/", "Runs")}${tab("/launches", "Sweeps and pipelines")}</nav>
<p id="offline" class="notice" role="alert" hidden></p>
<main><div>${troubles}</div>${body}</main>
<div id="tip" hidden></div>
</body>
</html>
`.text;
}
