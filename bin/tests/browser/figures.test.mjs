// Takes real profiles through every metric, dump, group, thread and module, in Chromium and in Firefox,
// and holds each figure on the screen against the JSON that the command writes for that choice alone.

import assert from "node:assert/strict";
import { execSync } from "node:child_process";
import { readdirSync } from "node:fs";
import { after, test } from "node:test";
import { pathToFileURL } from "node:url";

import { launch } from "./chromium.mjs";
import { launchFirefox } from "./firefox.mjs";
import { assertParts, assertReport, assertSeries, assertShows, pressInPage, readScreen } from "./screen.mjs";

const browsers = { Chromium: await launch(), Firefox: await launchFirefox() };
after(() => Promise.all(Object.values(browsers).map((browser) => browser.close())));

const outputs = new Map();

/** What `gmonfix report` prints for `flags`. Each command is run once. */
function report(flags) {
  if (!outputs.has(flags)) outputs.set(flags, execSync(`gmonfix report ${flags}`, { shell: "bash", stdio: "pipe", maxBuffer: 2 ** 28 }));
  return outputs.get(flags);
}

const jsonOf = (flags) => JSON.parse(report(`${flags} --graph --format json`));
const metricsOf = (flags) => Object.keys(jsonOf(flags).units);

let pages = 0;

/** Runs `check` in each browser, on the page of `flags`. */
function testFigures(name, flags, check) {
  const file = `figures-${pages++}.html`;
  for (const [product, browser] of Object.entries(browsers)) {
    test(`${name}, in ${product}`, async () => {
      report(`${flags} -o ${file}`);
      const [page, errors] = [await browser.newPage(), []];
      page.on("pageerror", (error) => errors.push(error.message));
      await (page.setViewportSize ?? page.setViewport).call(page, { width: 1400, height: 900 });
      await page.goto(pathToFileURL(file).href);
      const press = (inside, text) => page.evaluate(pressInPage, [inside, text]);
      await check({ page, press, read: () => page.evaluate(readScreen), flags });
      assert.deepEqual(errors, []);
      await page.close();
    });
  }
}

/** Checks the page of one report in each of its metrics, and with each module chosen. */
async function everyMetric({ press, read, flags }) {
  for (const metric of metricsOf(flags)) {
    await press("#metrics", metric);
    const [screen, json] = [await read(), jsonOf(`${flags} --metric ${metric}`)];
    assertReport(screen, json, metric);
    assertParts(screen, json, metric);
    for (const { name } of screen.modules) {
      await press('[aria-label="Modules"]', name);
      assert.deepEqual((await read()).functions, screen.functions.filter((row) => row.Module === name));
      await press('[aria-label="Modules"]', name);
    }
  }
}

testFigures("a heap dump has the figures of its JSON", "gperftools.0003.heap", everyMetric);
testFigures("so has a filtered gmon.out, with its ranges", "gmon.out --dll app.exe --focus parse", everyMetric);
testFigures("so has a comparison of gmon.out files, with its noise", "second.out --baseline gmon.out --dll app.exe", everyMetric);
testFigures("so has a comparison by group", "jemalloc-sampled.heap --baseline jemalloc.heap --policy components.policy", everyMetric);

const POLICIES = "--policy components.policy --policy purpose.policy";
/** The functions that the rules of each group match. */
const GROUPS = { images: "image::", network: "net::", text: "'text::(intern|format)'" };

testFigures("each group of each dump has them", `gperftools.000?.heap ${POLICIES}`, async ({ press, read, flags }) => {
  for (const dump of [2, 1, 3]) {
    await press("#series", `#${dump}`);
    const file = `gperftools.000${dump}.heap`;
    for (const metric of metricsOf(file)) {
      await press("#metrics", metric);
      const [screen, json] = [await read(), jsonOf(`${file} ${POLICIES} --metric ${metric}`)];
      assertSeries(screen, jsonOf(`${flags} --metric ${metric}`).series);
      assertReport(screen, json, metric);
      assertParts(screen, json, metric);
      for (const { name } of json.groups.filter((group) => group.name in GROUPS && group.total[metric] > 0)) {
        await press("#policy", name);
        assertReport(await read(), jsonOf(`${file} --focus ${GROUPS[name]}`), metric);
        await press("#policy", name);
      }
    }
  }
});

testFigures("each thread of a recording has them, in wall time too", "threads.recorded", async (tools) => {
  const { page, press, read, flags } = tools;
  // The title starts with the program only if a sample caught main.
  assert.match(await page.title(), /the recording in threads\.recorded\)? · gmonfix$/);
  assert.ok(metricsOf(flags).includes("wall"));
  await everyMetric(tools);
  for (const thread of ["busy", "idle"]) {
    await press("#threads", thread);
    for (const metric of metricsOf(flags)) {
      await press("#metrics", metric);
      assertReport(await read(), jsonOf(`${flags} --thread ${thread}`), metric);
    }
  }
});

testFigures("a series explains its peak", "heaptrack.zst --series --top 2", async ({ press, read, flags }) => {
  const { series, metric } = jsonOf(flags);
  const totals = series.points.map((_, point) => series.groups.reduce((sum, { values }) => sum + values[point], 0));
  const peak = totals.indexOf(Math.max(...totals));
  const [largest] = series.groups.toSorted((one, other) => other.values[peak] - one.values[peak]);
  await press("#series", "Show the peak");
  const screen = await read();
  assertSeries(screen, series);
  assertShows(screen.total, totals[peak], metric);
  assert.ok(screen.series.some(({ name }) => name === largest.name));
  assert.equal(screen.sites[0].name, largest.name);
  assertShows(screen.sites[0].Total, largest.values[peak], largest.name);
  assert.notEqual(screen.functions[0].Module, "(no module)");
});

testFigures("a dump has the time since the first, and its own warnings", "timed.out --series --policy time.policy --focus late_work", async ({ press, read }) => {
  for (const [dump, seconds, total] of [["#2", "2.500", 7], ["#1", "0.000", 0], ["#3", "4.000", 9]]) {
    await press("#series", dump);
    const screen = await read();
    assert.equal(screen.figures, `Figures: second ${seconds}`);
    assert.equal(screen.series.at(-1)[dump], seconds);
    assertShows(screen.total, total, dump);
    assert.equal(screen.functions.some((row) => row.name === "late_work" && row.Self === `${total} B`), total > 0);
    assert.equal(screen.warnings.length > 0, total === 0, screen.warnings.join("\n"));
  }
});

const DEEP = ["less", "deep"].map((prefix) => readdirSync(".").find((name) => name.startsWith(`${prefix}.`) && name.endsWith(".heap")));
const BY_INDEX = "--policy index.policy --ignore unwanted";

testFigures("dumps whose stacks are cut have them all the same", `${DEEP.join(" ")} ${BY_INDEX}`, async ({ page, press, read }) => {
  const titleOf = (name) => page.evaluate((it) => document.querySelector(`.flame[title^="${it}: "]`).title.slice(it.length + 2), name);
  for (const dump of [2, 1]) {
    const json = jsonOf(`${DEEP[dump - 1]} ${BY_INDEX}`);
    await press("#series", `#${dump}`);
    for (const metric of Object.keys(json.units)) {
      await press("#metrics", metric);
      const screen = await read();
      assertReport(screen, json, metric);
      assertParts(screen, json, metric);
      // Main has a box in each of the two groups, and the wider comes first.
      const [main, index] = [...json.functions, ...json.groups].filter(({ name }) => ["main", "index"].includes(name)).map(({ total }) => total[metric]);
      assertShows(await titleOf("main"), Math.max(index, main - index), "the box of main");
    }
    // This stack is among the lightest in the first metric, and the heaviest in another.
    await press("#metrics", "alloc_space");
    assertShows(await titleOf("load_index"), 224 * 2 ** 20, "the box of load_index");
    await press("#metrics", "inuse_objects");
    await press("#views", "Inverted");
    assert.match(await page.evaluate(() => document.querySelector("#flames-hint").textContent), /omits frames/);
    await press("#views", "Top down");
  }
});
