// No address names a file. Each is a fixed asset, or a view of something that the project is known to hold.
import chartStyle from "uplot/dist/uPlot.min.css" with { type: "text" };
import { isRecipeError, messageOf, UsageError } from "../../base/errors.ts";
import script from "../browser/ui.ts?bundled";
import { html } from "../parts/html.ts";
import sharedStyle from "../parts/page.css" with { type: "text" };
import type { Address } from "./address.ts";
import type { LiveProject } from "./data/project.ts";
import controlStyle from "./styles/controls.css" with { type: "text" };
import panelStyle from "./styles/panels.css" with { type: "text" };
import { compareView } from "./views/compare.ts";
import { framed, type View, type Visit } from "./views/frame.ts";
import { launchesView } from "./views/launches.ts";
import { pipelineView } from "./views/pipeline.ts";
import { runView } from "./views/run.ts";
import { runsView } from "./views/runs.ts";
import { sweepView } from "./views/sweep.ts";
import { empty } from "./views/widgets.ts";

export interface Answer {
  status: number;
  type: string;
  body: string;
}

const ICON = `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 16 16"><rect width="16" height="16" rx="4" fill="#3b82f6"/>
<path d="M4 4v8M8 7.5V12M12 10v2" stroke="#fff" stroke-width="2" stroke-linecap="round"/></svg>`;

const ASSETS = new Map([
  ["/ui.js", { type: "text/javascript", body: script }],
  ["/ui.css", { type: "text/css", body: chartStyle + sharedStyle + controlStyle + panelStyle }],
  ["/icon.svg", { type: "image/svg+xml", body: ICON }],
]);

const VIEWS: [RegExp, (visit: Visit, name: string) => Promise<View>][] = [
  [/^\/$/, runsView],
  [/^\/compare$/, compareView],
  [/^\/launches$/, launchesView],
  [/^\/runs\/([^/]+)$/, runView],
  [/^\/sweeps\/([^/]+)$/, sweepView],
  [/^\/pipelines\/([^/]+)$/, pipelineView],
];

export async function answer(project: LiveProject, address: Address): Promise<Answer> {
  const asset = ASSETS.get(address.path);
  if (asset) return { status: 200, ...asset };
  const visit = { project, address };
  const page = (status: number, view: View): Answer => ({ status, type: "text/html", body: framed(visit, view) });
  try {
    const [pattern, view] = VIEWS.find(([each]) => each.test(address.path)) ?? [];
    if (!view) throw new UsageError("There is no page at this address.");
    await project.refresh();
    return page(200, await view(visit, decodeURIComponent(pattern?.exec(address.path)?.[1] ?? "")));
  } catch (error) {
    const body = empty(messageOf(error), html`<a href="${address.to("/")}">Show all runs</a>`);
    return page(isRecipeError(error) || error instanceof URIError ? 404 : 500, { title: "Nothing to show", body });
  }
}
