// Runs in the live view's pages. The server makes every page, and this keeps the open one like the server's latest.
import type { StepRange } from "../parts/chart.ts";
import { drawCharts } from "./live-charts.ts";
import { element, onLookChange } from "./look.ts";
import { morphChildren } from "./morph.ts";

const PAUSE_MILLISECONDS = 700;
const PATIENCE_MILLISECONDS = 20_000;

const offline = element("#offline");
let etag = "";
let heardAt = new Date();
let request: AbortController | undefined;
let timer: number | undefined;
/** Changing the page under a pressed button would lose a click, or a drag across a chart. */
let isPressed = false;

document.addEventListener("input", ({ target }) => {
  if (!(target instanceof HTMLInputElement || target instanceof HTMLSelectElement)) return;
  const { name, value } = target;
  change((query) => {
    if (name !== "run") query.delete("page");
    if (target instanceof HTMLInputElement && target.type === "checkbox") {
      if (target.checked) query.append(name, value);
      else query.delete(name, value);
    } else if (value) query.set(name, value);
    else query.delete(name);
  });
});

document.addEventListener("click", (event) => {
  const target = event.target as Element;
  const text = target.closest<HTMLElement>("[data-copy]")?.dataset.copy;
  if (text) void navigator.clipboard.writeText(text).then(() => target.replaceChildren("Copied"));
  // A link within the view is followed without loading the page again, so that the keyboard's focus stays where it is.
  const link = target.closest("main a");
  const isPlain = !(event.ctrlKey || event.metaKey || event.shiftKey || event.altKey);
  if (!(link instanceof HTMLAnchorElement && link.pathname === location.pathname && isPlain)) return;
  event.preventDefault();
  history.pushState(null, "", link.href);
  void refresh();
});

document.addEventListener("dblclick", ({ target }) => (target as Element).closest(".plot") && zoom());
document.addEventListener("keydown", (event) => {
  const filter = element<HTMLElement>("input[type=search]");
  if (event.key !== "/" || !filter || (event.target as Element).matches("input[type=search]")) return;
  event.preventDefault();
  filter.focus();
});
for (const type of ["pointerdown", "pointerup", "pointercancel", "pointermove"] as const) {
  document.addEventListener(type, ({ buttons, target }) => {
    isPressed = buttons === 1 && !(target as Element).matches("input, select");
  });
}
document.addEventListener("visibilitychange", refresh);
window.addEventListener("popstate", refresh);
onLookChange(() => drawCharts(zoom, { all: true }));
drawCharts(zoom);
timer = window.setTimeout(refresh, PAUSE_MILLISECONDS);

function zoom(steps?: StepRange): void {
  change((query) => {
    for (const [index, name] of ["from", "to"].entries()) {
      if (steps) query.set(name, String(Math.max(0, Number(steps[index]))));
      else query.delete(name);
    }
  });
}

function change(edit: (query: URLSearchParams) => void): void {
  const url = new URL(location.href);
  edit(url.searchParams);
  history.replaceState(null, "", url);
  void refresh();
}

/** Takes the place of any refresh that is under way. A hidden tab asks for nothing. */
async function refresh(): Promise<void> {
  clearTimeout(timer);
  request?.abort();
  if (document.hidden) return;
  request = new AbortController();
  const { signal } = request;
  const slow = setTimeout(() => showOffline("is slow to answer"), PATIENCE_MILLISECONDS);
  try {
    const response = await fetch(location.href, { signal, headers: { "if-none-match": etag } });
    const text = await response.text();
    if (response.status === 403) showOffline("has been started again, with a new token");
    else show(response, text);
  } catch {
    if (!signal.aborted) showOffline("does not answer");
  }
  clearTimeout(slow);
  if (!signal.aborted) timer = window.setTimeout(refresh, PAUSE_MILLISECONDS);
}

function show(response: Response, text: string): void {
  [offline.hidden, heardAt] = [true, new Date()];
  if (response.status === 304 || isPressed) return;
  const page = new DOMParser().parseFromString(text, "text/html");
  const focused = document.activeElement as HTMLElement | null;
  morphChildren(element("main"), element("main", page));
  // An element that is moved loses the focus.
  if (focused !== document.activeElement) focused?.focus({ preventScroll: true });
  document.title = page.title;
  etag = response.headers.get("etag") ?? "";
  drawCharts(zoom);
}

function showOffline(reason: string): void {
  const text = `This page is out of date, because \`recipe ui\` ${reason}. It shows the runs as of ${heardAt.toLocaleTimeString()}.`;
  if (offline.textContent !== text) offline.textContent = text;
  offline.hidden = false;
}
