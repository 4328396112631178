// The page of a profile: its table, its flame graph and its URL.

import assert from "node:assert/strict";

import { box, bytes, flame, focused, jsonOf, names, press, rows, testPage } from "./pages.mjs";

const width = async (locator) => (await box(locator)).width;
const top = async (page, name) => (await box(flame(page, name))).y;

testPage("the table sorts, shows by what, and searches", "calls.html", async (page) => {
  assert.match(await page.locator("#count").textContent(), /an estimate from call counts/);
  const arrow = () => page.locator("[aria-sort] button").evaluate((it) => it.textContent + getComputedStyle(it, "::after").content);
  assert.equal(await arrow(), 'Self" ↓"');
  await press(page, "Calls");
  assert.deepEqual((await names(page)).slice(0, 3), ["fib", "checksum", "tokenize"]);
  await press(page, "Calls");
  assert.equal(await arrow(), 'Calls" ↑"');
  assert.equal((await names(page)).at(-1), "fib");
  await page.getByRole("searchbox").fill("NG");
  assert.deepEqual((await names(page)).sort(), ["ping", "pong"]);
});

testPage("a box whose width is an estimate has its range", "calls.html", async (page) => {
  const title = (name) => page.locator(`.flame[title^="${name}:"]`).first().getAttribute("title");
  assert.doesNotMatch(await title("entry"), /~/);
  assert.match(await title("parse"), /^parse: ~[\d.]+ s \(0\.000 s to [\d.]+ s\)/);
  await press(page, "Inverted");
  assert.doesNotMatch(await title("checksum"), /~/);
  assert.match(await title("tokenize"), /~/);
});

testPage("source is in the page that asked for it", "heap.html", async (page) => {
  const costly = (await rows(page, "#source")).filter(([, own]) => own !== "");
  assert.match(costly[0].at(-1), /new char/);
  assert.equal(costly[0][0], String(jsonOf("heap.html").sites[0].line));
});

testPage("a listing has the range of its total, and its calls", "calls.html", async (page) => {
  const { calls } = jsonOf("calls.html").functions.find(({ name }) => name === "parse").self;
  const heading = await page.locator("#source summary").first().textContent();
  assert.match(heading, /^parse in .*, total ~[\d.]+ s \(0\.000 s to [\d.]+ s\), calls /);
  assert.ok(heading.endsWith(` ${calls.toLocaleString("en")}`), heading);
  await page.locator("#source th", { hasText: "Calls made" }).waitFor();
});

testPage("source is in no other page", "series.html", async (page) => {
  assert.doesNotMatch(await page.content(), /new char/);
});

testPage("a chosen function has its callers above, its callees below, and its lines", "calls.html", async (page) => {
  await page.locator("#functions").getByRole("button", { name: "tokenize" }).click();
  assert.deepEqual((await names(page, "#details")).slice(0, 2), ["parse", "checksum"]);
  assert.ok((await top(page, "parse")) < (await top(page, "tokenize")));
  assert.ok((await top(page, "tokenize")) < (await top(page, "checksum")));
  await page.locator("#details").getByRole("button", { name: "checksum" }).click();
  const [first, second, third, line] = await names(page, "#details");
  assert.deepEqual([first, second, third], ["tokenize", "render", "ping"]);
  assert.match(line, /^work\.c:\d+$/);
  // It is under three callers, and here it is one flame.
  assert.equal(await width(flame(page, "checksum")), await width(page.locator("#flames > div")));
});

testPage("the flame graph zooms and inverts", "heap.html", async (page) => {
  const whole = await width(page.locator("#flames > div"));
  await flame(page, "net::receive").click();
  assert.equal(await width(flame(page, "net::receive")), whole);
  assert.equal(await flame(page, "image::decode").count(), 0);
  await press(page, "Reset zoom");
  await press(page, "Inverted");
  assert.ok((await top(page, "store::put")) < (await top(page, "image::decode")));
  const { self } = jsonOf("heap.html").functions[0];
  assert.ok((await flame(page, "store::put").getAttribute("title")).includes(bytes(self.inuse_space)));
});

testPage("Back, Forward, a reload and a pasted link show what was chosen", "heap.html", async (page) => {
  const view = async () => [
    await page.getByRole("searchbox").inputValue(),
    await page.locator("main").innerText(),
    await page.locator("[aria-pressed=true], [aria-sort]").allTextContents(),
  ];
  const steps = [
    () => press(page, "inuse_objects"),
    () => flame(page, "main").click(),
    () => press(page, "Total"),
    () => page.getByRole("searchbox").pressSequentially("text"),
    () => page.locator("#functions tbody button").first().click(),
  ];
  const views = [];
  const look = async () => {
    await page.mouse.move(0, 0);
    return (await view()).map((part) => String(part).replace(/.*: [\d,]+( B)?, [\d.]+%/, ""));
  };
  for (const step of [() => {}, ...steps]) {
    await step();
    views.push(await look());
  }
  assert.equal(new Set(views.map(String)).size, views.length);
  const link = page.url();
  for (const expected of views.slice(0, -1).reverse()) {
    await page.goBack();
    assert.deepEqual(await look(), expected);
  }
  for (const expected of views.slice(1)) {
    await page.goForward();
    assert.deepEqual(await look(), expected);
  }
  await page.reload();
  assert.deepEqual(await look(), views.at(-1));
  await page.goto(`${link.split("#")[0]}#zoom=9-x.7&sort=x&dump=9&function=x&metric=x&view=function`);
  await page.goto(link);
  assert.deepEqual(await look(), views.at(-1));
});

testPage("the title names the program and the file", "heap.html", async (page) => {
  assert.equal(await page.locator("#title").textContent(), "app (gperftools.0003.heap)");
});

testPage("an unknown view in the URL is the default one", "heap.html", async (page) => {
  await page.goto(`${page.url()}#view=sideways`);
  await page.reload();
  assert.equal(await page.locator('#views [aria-pressed="true"]').textContent(), "Top down");
});

testPage("the keyboard reaches everything, and a table is one Tab stop", "calls.html", async (page) => {
  await page.keyboard.type("/fib\n");
  assert.equal(await page.locator("#details h2").textContent(), "fib");
  await page.keyboard.press("Escape");
  assert.equal(await page.getByRole("searchbox").inputValue(), "");
  await page.keyboard.press("/");
  for (let tabs = 0; (await focused(page)) !== "all"; tabs++) {
    assert.ok(tabs < 8);
    await page.keyboard.press("Tab");
  }
  for (let row = 0; row < 3; row++) await page.keyboard.press("ArrowDown");
  assert.equal(await focused(page), "parse");
  await page.keyboard.press("ArrowRight");
  await page.keyboard.press("Enter");
  assert.equal(await flame(page, "parse").count(), 0);
  await page.keyboard.press("Tab");
  assert.equal(await focused(page), "checksum");
  await page.keyboard.press("ArrowDown");
  assert.equal(await focused(page), "render");
  await page.keyboard.press("Escape");
  assert.equal(await flame(page, "parse").count(), 1);
  await page.keyboard.press("Tab");
  assert.equal(await page.locator("#functions :focus").count(), 0);
});

testPage("names stay text, long ones keep their ends, and ties round as in the text", "names.html", async (page) => {
  const shown = await names(page);
  assert.deepEqual(shown.slice(0, 2), ["</script><b>", "<!--<script><img src=x onerror=alert(1)>"]);
  assert.ok(shown.includes("std::basic_string<…>::append(…)"), shown.join("\n"));
  assert.deepEqual((await rows(page, "#functions")).slice(0, 3).map((row) => row[2]), ["62.5%", "31.2%", "6.2%"]);
  await flame(page, "</script><b>").click();
  await page.reload();
  assert.equal(await page.locator("#details h2").textContent(), "</script><b>");
  assert.equal(await page.locator("b, img").count(), 0);
});

testPage("what is too narrow to draw is hatched, leaves no blank, and opens", "wide.html", async (page) => {
  assert.equal(await page.locator("#count").textContent(), "100,001");
  assert.ok((await page.locator("*").count()) < 5000);
  const widths = await page.locator(".flame.bundle").evaluateAll((all) => all.map((it) => parseFloat(it.style.width)));
  assert.ok(Math.abs(widths.reduce((sum, it) => sum + it) - 100) < 0.01);
  for (let clicks = 0; (await page.locator('.flame[title^="f"]').count()) === 0; clicks++) {
    assert.ok(clicks < 5);
    await page.locator(".flame.bundle").last().click();
  }
  await page.getByRole("searchbox").fill("f99999");
  assert.deepEqual(await names(page), ["f99999"]);
  assert.equal(await width(flame(page, "f99999")), await width(page.locator("#flames > div")));
  assert.ok((await top(page, "main")) < (await top(page, "f99999")));
});

testPage("a comparison has old, new and the change, in colour, and what vanished", "change.html", async (page) => {
  const { functions } = jsonOf("change.html");
  const grown = functions.find(({ name }) => name.startsWith("store::put")).change;
  const shown = await rows(page, "#functions");
  assert.deepEqual(shown[0].slice(1, 4), [bytes(grown.old), bytes(grown.new), `-${bytes(grown.old - grown.new)}`]);
  assert.deepEqual(shown.find(([name]) => name.includes("intern")).slice(1, 4), ["3,200 B", "0 B", "-3,200 B"]);
  assert.match(await flame(page, "net::receive").getAttribute("title"), /10,240 B to 0 B, changed by -10,240 B/);
  const [red, , blue] = await page.locator("td.shrank").first().evaluate((it) => getComputedStyle(it).color.match(/\d+/g).map(Number));
  assert.ok(blue > red);
});

testPage("growth is red, and a change that rounds to zero has no sign", "slower.html", async (page) => {
  assert.deepEqual((await rows(page, "#functions")).map((row) => [row[0], row[3].replace("~", "")]).slice(0, 2), [["grew", "+1.000 s"], ["same", "0.000 s"]]);
  const [red, , blue] = await page.locator("td.grew").first().evaluate((it) => getComputedStyle(it).color.match(/\d+/g).map(Number));
  assert.ok(red > blue);
  assert.doesNotMatch(await page.locator("main").innerText(), /[-+]0\.0+ ?[s%]/);
});

testPage("a comparison says what its percentages are of", "change.html", async (page) => {
  assert.deepEqual([...new Set(await page.locator("th.share").allTextContents())], ["% of old total"]);
});

testPage("a site in an inlined function leads to the function that it is in", "inlined.html", async (page) => {
  await press(page, "inlined.c:3 reserve, inlined in load");
  assert.equal(await page.locator("#details h2").textContent(), "load");
  assert.ok((await top(page, "main")) < (await top(page, "load")));
});

testPage("the sizes of a large heap are all rounded", "inlined.html", async (page) => {
  const own = Object.fromEntries(await rows(page, "#functions"));
  assert.deepEqual([own.load, own.cache, own.main], ["12.0 MiB", "6.0 MiB", "2.0 KiB"]);
});

testPage("the callers of a cycle's member lead out of the cycle", "calls.html", async (page) => {
  await page.locator("#functions").getByRole("button", { name: "ping" }).click();
  assert.equal(await width(flame(page, "<cycle 1>")), await width(flame(page, "ping")));
  assert.ok((await top(page, "main")) < (await top(page, "<cycle 1>")));
  assert.match(await page.locator("#flames-hint").textContent(), /call each other/);
});

testPage("a search may have alternatives, and says if nothing matches", "calls.html", async (page) => {
  await page.getByRole("searchbox").fill("fib|render");
  assert.deepEqual((await names(page)).sort(), ["fib", "render"]);
  assert.doesNotMatch(await page.locator("#flames-hint").textContent(), /Nothing matches/);
  await page.getByRole("searchbox").fill("absent|");
  assert.match(await page.locator("#flames-hint").textContent(), /Nothing matches/);
});

testPage("a graph that is cut off says so, and the details lead back to it", "heap.html", async (page) => {
  assert.match(await page.locator("#flames-hint").textContent(), /has \d+ rows; scroll/);
  await page.locator("#functions").getByRole("button", { name: "net::receive" }).first().click();
  assert.ok((await box(page.locator("#flames"))).y < 0);
  await press(page, "Show its graph");
  assert.ok((await box(page.locator("#flames"))).y >= 0);
  assert.match(await focused(page), /^net::receive/);
}, { viewport: { width: 1200, height: 200 } });

testPage("the graph of a function that calls into a cycle has the whole cycle", "calls.html", async (page) => {
  await page.locator("#functions").getByRole("button", { name: "entry" }).click();
  assert.ok((await top(page, "entry")) < (await top(page, "<cycle 1>")));
  assert.ok((await top(page, "<cycle 1>")) < (await top(page, "ping")));
});

testPage("a function in the cut middle of a stack has its caller and its callee", "tall.html", async (page) => {
  await page.keyboard.type("/f200\n");
  assert.deepEqual(await names(page, "#details"), ["f199", "f201"]);
  await flame(page, "f201").click();
  assert.ok((await top(page, "f201")) < (await top(page, "f202")));
});

testPage("in a comparison too, where a box says if it lacks the stacks that were cut", "taller.html", async (page) => {
  const title = (name) => flame(page, name).getAttribute("title");
  await page.keyboard.type("/f200\n");
  assert.deepEqual([await title("f200"), await title("f201")], ["f200: changed by +900", "f201: changed by +900"]);
  await page.getByRole("searchbox").fill("f210");
  assert.match(await title("leaf"), /^leaf: changed by \+19,000, not counting stacks that were cut$/);
});

testPage("a link goes to its function, and a reload keeps the rows that were asked for", "tall.html", async (page) => {
  const link = `${page.url()}#function=f300`;
  await press(page, "Show more");
  await page.reload();
  assert.equal((await names(page)).length, 400);
  await page.goto("about:blank");
  await page.goto(link);
  const { y } = await box(page.locator('#functions tr[aria-current="true"]'));
  assert.ok(y > 0 && y < page.viewportSize().height);
});

for (const viewport of [{ width: 1280, height: 720 }, { width: 1280, height: 1600 }, { width: 375, height: 700 }]) {
  testPage(`a row stays under the pointer at ${viewport.width} by ${viewport.height}`, "heap.html", async (page) => {
    for (const name of ["net::receive", "main"]) {
      const button = page.locator("#functions > * > * > table > tbody > tr.link", { hasText: name }).first().locator("button");
      await button.scrollIntoViewIfNeeded();
      const before = await box(button);
      await button.click();
      assert.ok(Math.abs((await box(button)).y - before.y) <= 1, name);
    }
  }, { viewport });
}

testPage("the order is at first that of the command, and Escape undoes the direction and the order", "tall.html", async (page) => {
  const order = () => page.locator("[aria-sort]").textContent();
  assert.equal(await order(), "Function");
  await press(page, "Total");
  await press(page, "Inverted");
  await page.keyboard.press("Escape");
  assert.equal(await page.locator('#views [aria-pressed="true"]').textContent(), "Top down");
  await page.keyboard.press("Escape");
  assert.equal(await order(), "Function");
});

testPage("the focus goes to the graph when the button that had it is gone", "series.html", async (page) => {
  await flame(page, "main").click();
  await press(page, "Reset zoom");
  assert.equal(await focused(page), "all");
  await press(page, "#1");
  await press(page, "Show all");
  assert.equal(await focused(page), "all");
});

testPage("a comparison sorts by what grew or shrank, and outlines what is searched for", "slower.html", async (page) => {
  await page.locator("#orders").getByRole("button", { name: "Shrank" }).click();
  assert.deepEqual(await names(page), ["same", "grew"]);
  await page.locator("#orders").getByRole("button", { name: "Grew" }).click();
  assert.deepEqual(await names(page), ["grew", "same"]);
  await page.getByRole("searchbox").fill("same");
  assert.deepEqual(await page.locator(".flame.outlined").allTextContents(), ["same"]);
});
