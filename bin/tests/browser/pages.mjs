// What the tests share. They open the pages that `cli/page.rs` wrote into the current folder.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { after, test } from "node:test";
import { pathToFileURL } from "node:url";

import { launch } from "./chromium.mjs";

const browser = await launch();
after(() => browser.close());

/** Runs `check` on a page, which must raise no error and ask for no other file. */
export function testPage(name, file, check, options = {}) {
  test(name, async () => {
    const page = await browser.newPage(options);
    const [url, trouble] = [pathToFileURL(file).href, []];
    page.on("pageerror", (error) => trouble.push(error.message));
    page.on("console", (message) => trouble.push(message.text()));
    page.on("request", (request) => request.url().startsWith(url) || trouble.push(request.url()));
    await page.goto(url);
    await check(page);
    assert.deepEqual(trouble, []);
    await page.close();
  });
}

/** The JSON that the same command writes. */
export const jsonOf = (page) => JSON.parse(readFileSync(page.replace(".html", ".json"), "utf8"));

export const names = (page, inside = "#functions") => page.locator(`${inside} td.name`).allTextContents();
export const focused = (page) => page.locator(":focus").textContent();
export const flame = (page, name) => page.locator(`.flame[title^="${name}"]`).first();
export const box = (locator) => locator.boundingBox();
export const press = (page, name) => page.getByRole("button", { name }).first().click();
export const bytes = (count) => `${count.toLocaleString("en")} B`;

/** The text of each cell of each row under `inside`, without the rows that hold a stack or details. */
export function rows(page, inside) {
  const all = page.locator(`${inside} tbody tr:not(:has(.beneath))`);
  return all.evaluateAll((found) => found.map((row) => [...row.cells].map((cell) => cell.title || cell.textContent)));
}
