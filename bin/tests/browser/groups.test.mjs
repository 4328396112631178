// The pages of a policy over time, and of a leak scan.

import assert from "node:assert/strict";

import { bytes, flame, jsonOf, names, press, rows, testPage } from "./pages.mjs";

testPage("a series is a chart with a legend, and the table of the JSON", "series.html", async (page) => {
  const { groups } = jsonOf("series.html").series;
  const bands = await page.locator(".chart .band").allTextContents();
  assert.ok(bands.includes("images in gperftools.0003.heap: 163,840 B"), bands.join("\n"));
  assert.deepEqual(await page.locator(".legend li").allTextContents(), ["images", "network", "text"]);
  const shown = (await rows(page, "#series")).map(([name, , ...values]) => [name, ...values]);
  assert.deepEqual(shown, groups.map(({ name, values }) => [name, ...values.map(bytes)]));
});

testPage("another metric has another leading group", "series.html", async (page) => {
  const share = async (group) => (await rows(page, "#policy")).find(([name]) => name === group)[2];
  assert.equal(await share("images"), "92.4%");
  await press(page, "inuse_objects");
  assert.equal(await share("text"), "62.5%");
});

testPage("a group, a band and a dump each show their own functions", "series.html", async (page) => {
  const put = async () => (await rows(page, "#functions")).find(([name]) => name.startsWith("store::put"))[1];
  await page.locator("#policy").getByRole("button", { name: "network" }).click();
  assert.equal(await put(), "10,240 B");
  assert.ok(!(await names(page)).includes("image::decode()"));
  await page.locator(".band", { hasText: "images in gperftools.0002" }).click();
  assert.equal(await put(), "163,840 B");
  assert.match(await page.locator("#filter").textContent(), /images in dump #2/);
  assert.equal(await page.locator("#policy h2").textContent(), "Groups in dump #2");
  await press(page, "#1");
  const { functions } = jsonOf("first.html");
  const expected = functions.filter(({ total }) => total.inuse_space).map((it) => [it.name, bytes(it.self.inuse_space), bytes(it.total.inuse_space)]);
  assert.deepEqual((await rows(page, "#functions")).map(([name, own, , total]) => [name, own, total]).sort(), expected.sort());
  await page.keyboard.press("Escape");
  assert.equal(await put(), "174,080 B");
});

testPage("an earlier dump lists the functions whose names start with a bracket", "brackets.html", async (page) => {
  await press(page, "#1");
  assert.deepEqual(await names(page), ["(anonymous namespace)::parse(int)", "<T as Drop>::drop", "[vdso]", "main"]);
});

testPage("a group shows its functions though one of them has the name of its marker", "brackets.html", async (page) => {
  await page.locator("#policy").getByRole("button", { name: "kernel" }).click();
  assert.deepEqual(await names(page), ["[kernel]", "main"]);
});

const tally = ({ bytes: size, blocks }) => [bytes(size), String(blocks)];

testPage("a leak page has the conclusion, verdicts, groups and owners of the JSON", "leaks.html", async (page) => {
  const { conclusion, summary, suppressed, groups, owners } = jsonOf("leaks.html");
  assert.equal(await page.locator("#title").textContent(), "Leaks in planted (libumem.core.zst)");
  assert.equal(await page.locator("#conclusion").textContent(), conclusion);
  const verdicts = (await rows(page, '[aria-label="Verdicts"]')).map(([name, ...cells]) => [name.split(",")[0], cells]);
  assert.ok(suppressed.blocks > 0);
  const expected = Object.entries({ ...summary, suppressed }).map(([name, it]) => [name, tally(it)]);
  assert.deepEqual(verdicts.sort(), expected.sort());
  for (const more of await page.locator("#leaks .more:visible").elementHandles()) await more.click();
  const shown = await rows(page, '[aria-label="Leaks"]');
  assert.deepEqual(shown.map((row) => row.slice(1, 4)), groups.map((it) => [it.verdict, ...tally(it)]));
  assert.match(await page.locator(".stack").first().textContent(), /planted\.cpp:96/);
  assert.deepEqual((await rows(page, '[aria-label^="Owners of"]')).map((row) => row.slice(1)), owners.map(tally));
});

testPage("with a baseline it has what grew, and what is retained is the flame graph", "grown.html", async (page) => {
  const { growth, retained } = jsonOf("grown.html");
  const [[name, verdict, size]] = await rows(page, '[aria-label="Change since the baseline"]');
  assert.deepEqual([name, verdict, size], [growth[0].name, growth[0].verdict, `+${bytes(growth[0].bytes)}`]);
  assert.match(await page.locator("#flames-heading").textContent(), /ownership/);
  assert.ok((await flame(page, retained[0].name).getAttribute("title")).includes(`to ${bytes(retained[0].bytes)}`));
  assert.ok((await page.locator(".retained").textContent()).includes(bytes(retained[0].bytes)));
});

testPage("the retained tree joins rows that hold the same blocks", "grown.html", async (page) => {
  const whole = ({ blocks, children }) => children.length === 1 && children[0].blocks === blocks;
  const owner = jsonOf("grown.html").retained.find(whole);
  assert.ok((await page.locator(".retained").textContent()).includes(`${owner.name} → ${owner.children[0].name}`));
  assert.equal(await page.locator("#graph").getByRole("searchbox").count(), 1);
});

testPage("leaks with no stacks have no table of functions", "sizes.html", async (page) => {
  const text = await page.locator("body").innerText();
  assert.match(text, /-byte blocks/);
  assert.doesNotMatch(text, /Functions|Callers/);
});

testPage("a clean scan says that nothing leaked", "clean.html", async (page) => {
  const text = await page.locator("body").innerText();
  assert.match(text, /Nothing leaked/);
  assert.doesNotMatch(text, /recorded nothing|Flame graph/);
});
