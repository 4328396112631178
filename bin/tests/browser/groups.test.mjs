// The pages of a policy over time.

import assert from "node:assert/strict";

import { bytes, jsonOf, names, press, rows, testPage } from "./pages.mjs";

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
