import { once } from "node:events";
import { request } from "node:http";
import { text } from "node:stream/consumers";
import { expect, onTestFinished } from "vitest";
import { findBrowser, launchBrowser } from "./browser.ts";
import { recipe } from "./cli.ts";

/** Starts `recipe ui` for the rest of the test. */
export async function startUi(dir, { env = {}, start = (cwd, args) => recipe(cwd, args, { env }) } = {}) {
  const server = start(dir, ["ui"]);
  const stop = () => {
    server.kill();
    return server;
  };
  onTestFinished(stop);
  const failure = server.then(({ stderr }) => [`recipe ui ended: ${stderr}`]);
  const url = new URL(String((await Promise.race([once(server.stdout, "data"), failure]))[0]));
  const withToken = (path) => `${path}${path.includes("?") ? "&" : "?"}${url.searchParams}`;

  /** Sends exactly this path, which `fetch` would tidy first. */
  async function send(path, options = {}) {
    const [response] = await once(request(url, { path, ...options }).end(), "response");
    return { status: response.statusCode, headers: response.headers, text: await text(response) };
  }

  /** Opens a view in Chromium. An error in the page, or a request to any other server, fails the test. */
  async function open(skip, path = "/") {
    const browser = await launchBrowser(findBrowser(skip));
    const page = await browser.newPage();
    page.setDefaultTimeout(120_000);
    const problems = [];
    page.on("pageerror", (error) => problems.push(error.message));
    page.on("console", (message) => /Content Security Policy/.test(message.text()) && problems.push(message.text()));
    page.on("request", (each) => new URL(each.url()).origin !== url.origin && problems.push(each.url()));
    onTestFinished(async () => {
      await browser.close();
      expect(problems).toEqual([]);
    });
    await page.goto(url.origin + withToken(path));
    return page;
  }

  return { url, stop, send, open, get: (path, options) => send(withToken(path), options) };
}

/** For `expect` of the text that a page has, or comes to have. */
export const textOf = (page, selector) =>
  expect.poll(async () => (await page.locator(selector).allInnerTexts()).join("\n"));

/** The lines of the first chart, once it has been drawn. */
export async function drawnLines(page) {
  return JSON.parse(await page.locator(".plot:has(canvas)").first().getAttribute("data-chart")).lines;
}
