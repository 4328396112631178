// Every kind of page on a phone, in both themes, and in Firefox.

import assert from "node:assert/strict";
import { test } from "node:test";
import { pathToFileURL } from "node:url";

import { launchFirefox } from "./firefox.mjs";
import { box, press, testPage } from "./pages.mjs";

const KINDS = ["calls", "heap", "series", "change", "leaks", "grown", "clean", "wide"].map((kind) => `${kind}.html`);
const PHONE = { viewport: { width: 375, height: 700 } };

/** The texts whose contrast with some colour behind them is under 4.5 to 1, by WCAG's formula. */
function faintTexts() {
  const luminance = (colour) => {
    const linear = colour.match(/[\d.]+/g).map((part) => part / 255).map((it) => (it <= 0.04045 ? it / 12.92 : ((it + 0.055) / 1.055) ** 2.4));
    return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2];
  };
  const coloursBehind = (element) => {
    const { backgroundColor, backgroundImage } = getComputedStyle(element);
    const below = backgroundColor.startsWith("rgba") ? coloursBehind(element.parentElement) : [backgroundColor];
    return [...(backgroundImage.match(/rgb\([^)]*\)/g) ?? []), ...below];
  };
  const hasText = (element) => element.checkVisibility() && [...element.childNodes].some((node) => node.data?.trim());
  return [...document.querySelectorAll("body *")].filter(hasText).flatMap((element) => {
    const style = getComputedStyle(element);
    const text = luminance(element instanceof SVGElement ? style.fill : style.color) + 0.05;
    const ratios = coloursBehind(element).map((colour) => text / (luminance(colour) + 0.05));
    return ratios.some((ratio) => Math.max(ratio, 1 / ratio) < 4.5) ? [element.outerHTML] : [];
  });
}

for (const file of KINDS) {
  testPage(`${file} fits a phone, and can be read in both themes`, file, async (page) => {
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), PHONE.viewport.width);
    await page.setViewportSize({ width: 1200, height: 900 });
    assert.deepEqual(await page.evaluate(faintTexts), []);
    await press(page, "Light or dark");
    assert.deepEqual(await page.evaluate(faintTexts), []);
  }, PHONE);
}

testPage("on a phone the details are under the chosen row, and names stay in view", "change.html", async (page) => {
  const row = page.locator("#functions tr.link", { hasText: "net::receive" }).first();
  await row.locator("button").click();
  const [chosen, details] = [await box(row), await box(page.locator("#details"))];
  assert.ok(Math.abs(details.y - (chosen.y + chosen.height)) < 20);
  assert.ok(details.x + details.width <= PHONE.viewport.width);
  const before = await box(row.locator(".name"));
  const scrolled = await page.locator("#functions .scroll").first().evaluate((table) => {
    table.scrollLeft = table.scrollWidth;
    return table.scrollLeft;
  });
  assert.ok(scrolled > 0);
  assert.equal((await box(row.locator(".name"))).x, before.x);
}, PHONE);

testPage("on a phone the change needs no scrolling", "change.html", async (page) => {
  const change = await box(page.locator("#functions th", { hasText: "Change" }));
  assert.ok(change.x + change.width <= PHONE.viewport.width);
}, PHONE);

testPage("on a phone the stack of a leak is wrapped", "leaks.html", async (page) => {
  const stack = await box(page.locator(".stack").first());
  assert.ok(stack.x + stack.width <= PHONE.viewport.width);
}, PHONE);

testPage("the theme follows the system until it is switched", "calls.html", async (page) => {
  const theme = () => page.locator("html").evaluate((root) => getComputedStyle(root).colorScheme);
  assert.equal(await theme(), "dark");
  await press(page, "Light or dark");
  assert.equal(await theme(), "light");
  await page.reload();
  assert.equal(await theme(), "light");
}, { colorScheme: "dark" });

test("Firefox draws each kind of page, and follows a click and Back", async () => {
  const browser = await launchFirefox();
  try {
    const [page, errors] = [await browser.newPage(), []];
    page.on("pageerror", (error) => errors.push(error.message));
    for (const file of KINDS) {
      await page.goto(pathToFileURL(file).href);
      const drawn = await page.$$(file === "clean.html" ? "#leaks td" : ".flame");
      assert.ok(drawn.length > 1, file);
    }
    await page.evaluate(() => document.querySelector("#functions tbody button").click());
    assert.match(await page.evaluate(() => location.hash), /view=function/);
    await page.evaluate(() => history.back());
    await page.waitForSelector(".flame.bundle");
    assert.deepEqual(errors, []);
  } finally {
    await browser.close();
  }
});
