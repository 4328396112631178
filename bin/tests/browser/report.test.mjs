// Opens the pages that `cli/gmon/browser.rs` wrote into the current folder.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { pathToFileURL } from "node:url";

import { launch } from "./chromium.mjs";

const browser = await launch();
after(() => browser.close());

/** Runs `check` on a page, which must raise no error and ask for no other file. */
function testPage(name, file, check, options = {}) {
  test(name, async () => {
    const page = await browser.newPage(options);
    const [url, trouble] = [pathToFileURL(file).href, []];
    page.on("pageerror", (error) => trouble.push(error.message));
    page.on("console", (message) => trouble.push(message.text()));
    page.on("request", (request) => request.url() === url || trouble.push(request.url()));
    await page.goto(url);
    await check(page);
    assert.deepEqual(trouble, []);
    await page.close();
  });
}

const names = (page, inside = "#functions") => page.locator(`${inside} td.name`).allTextContents();
const focused = (page) => page.locator(":focus").textContent();
const flame = (page, name) => page.locator(".flame", { hasText: name }).first();
const width = async (locator) => (await locator.boundingBox()).width;

testPage("the table sorts and searches", "calls.html", async (page) => {
  assert.match(await page.locator("#warnings").textContent(), /estimated from call counts/);
  await page.getByRole("button", { name: "Calls" }).click();
  assert.deepEqual((await names(page)).slice(0, 3), ["fib", "checksum", "tokenize"]);
  await page.getByRole("button", { name: "Calls" }).click();
  assert.equal((await names(page)).at(-1), "fib");
  await page.getByRole("searchbox").fill("NG");
  assert.deepEqual((await names(page)).sort(), ["ping", "pong"]);
  assert.equal(await page.locator(".flame.match").count(), 1);
});

testPage("a click shows callers, callees and lines", "calls.html", async (page) => {
  await page.locator("#functions").getByRole("button", { name: "tokenize" }).click();
  assert.deepEqual((await names(page, "#details")).slice(0, 2), ["parse", "checksum"]);
  await page.locator("#details").getByRole("button", { name: "checksum" }).click();
  const [first, second, third, line] = await names(page, "#details");
  assert.deepEqual([first, second, third], ["tokenize", "render", "ping"]);
  assert.match(line, /^work\.c:\d+$/);
});

testPage("the flame graph zooms", "calls.html", async (page) => {
  const whole = await width(page.locator("#flames"));
  assert.ok((await width(flame(page, "parse"))) < 0.9 * whole);
  await flame(page, "parse").click();
  assert.equal(await width(flame(page, "parse")), whole);
  assert.equal(await flame(page, "render").count(), 0);
  assert.equal(await page.locator("#details h2").textContent(), "parse");
  await page.getByRole("button", { name: "Reset zoom" }).click();
  assert.equal(await flame(page, "render").count(), 1);
});

testPage("the keyboard reaches everything", "calls.html", async (page) => {
  await page.keyboard.type("/fib\n");
  assert.equal(await page.locator("#details h2").textContent(), "fib");
  await page.keyboard.press("/");
  for (let tabs = 0; (await focused(page)) !== "all"; tabs++) {
    assert.ok(tabs < 5);
    await page.keyboard.press("Tab");
  }
  while (!["parse", "render"].includes(await focused(page))) await page.keyboard.press("ArrowDown");
  const first = await focused(page);
  await page.keyboard.press("ArrowRight");
  await page.keyboard.press("Enter");
  assert.equal(await flame(page, first).count(), 0);
  await page.keyboard.press("Escape");
  assert.equal(await flame(page, first).count(), 1);
});

const isDark = (page) =>
  page.locator("body").evaluate((body) => {
    const style = body.ownerDocument.defaultView.getComputedStyle(body);
    return parseInt(style.backgroundColor.slice(4)) < parseInt(style.color.slice(4));
  });

testPage(
  "the theme follows the system until it is switched",
  "calls.html",
  async (page) => {
    assert.equal(await isDark(page), true);
    await page.getByRole("button", { name: "Light or dark" }).click();
    assert.equal(await isDark(page), false);
  },
  { colorScheme: "dark" },
);

testPage("names stay text", "hostile.html", async (page) => {
  assert.deepEqual(await names(page), ["</script><b>", "<!--<script><img src=x onerror=alert(1)>", "main"]);
  await flame(page, "</script><b>").click();
  assert.equal(await page.locator("b, img").count(), 0);
});

testPage("100,000 functions stay out of the page until they are asked for", "large.html", async (page) => {
  assert.equal(await page.locator("#count").textContent(), "first 100 of 100,000");
  assert.ok((await page.locator("*").count()) < 5000);
  await page.getByRole("searchbox").fill("f99999");
  assert.deepEqual(await names(page), ["f99999"]);
});

testPage("a series is a stacked chart", "series.html", async (page) => {
  const bands = await page.locator(".chart rect").allTextContents();
  assert.ok(bands.includes("images in gperftools.0003.heap: 163,840 B"), bands.join("\n"));
  assert.equal(bands.filter((band) => band.includes("0001")).length, 1);
});

testPage("a difference has signs", "change.html", async (page) => {
  assert.match(await page.locator("#functions tbody tr").first().textContent(), /store::put.*\+83,968 B/);
  assert.match(await flame(page, "net::receive").getAttribute("title"), /changed by \+10,240 B/);
});
