// The checks of the pages of `leaks`: a title, the pages, and a function of one page and its JSON.

import assert from "node:assert/strict";

import { assertFitsPhone, cells, texts, unfold } from "./screen.mjs";

const number = (value) => value.toLocaleString("en");
const bytes = (value) => `${number(value)} B`;
const signed = (value) => (value > 0 ? "+" : "") + number(value);
const tally = (it) => [bytes(it.bytes), number(it.blocks)];
const change = (it) => [`${signed(it.bytes)} B`, signed(it.blocks)];

const inSection = (heading) => `section[aria-label="${heading}"]`;
const rows = (page, heading) => cells(page, `${inSection(heading)} > div > * > table > tbody > tr:not(:has(.beneath))`);

function assertMemory(shown, { memory, other }) {
  const parts = [memory.resident, memory.live, memory.free, memory.other, ...other.map((part) => part.bytes)];
  const isReturned = ([name]) => name.endsWith("would return");
  assert.deepEqual(shown.filter((row) => !isReturned(row)).map(([, size]) => size), parts.map(bytes));
  assert.deepEqual(shown.slice(-other.length).map(([name]) => name), other.map(({ name }) => name));
  assert.equal(shown.find(isReturned)?.[1] ?? "0 B", bytes(memory.returnable));
}

async function assertSums(page, { summary, suppressed, groups }) {
  const verdicts = (await rows(page, "Verdicts")).map(([name, ...figures]) => [name.split(" ")[0], figures]);
  const expected = Object.entries(suppressed.blocks > 0 ? { ...summary, suppressed } : summary);
  assert.deepEqual(verdicts.sort(), expected.map(([name, it]) => [name, tally(it)]).sort());
  const shown = (await rows(page, "Leaks")).map((row) => row.slice(1, 5));
  assert.deepEqual(shown, groups.map((it) => [...tally(it), it.verdict, bytes(it.retained_bytes)]));
}

/** The lines of a retained tree, in which an only child with all of its parent's blocks has no line of its own. */
function linesOf(tree) {
  return tree.flatMap((row) => {
    const below = linesOf(row.children);
    if (row.children[0]?.blocks !== row.blocks) return [[row.name, ...tally(row)], ...below];
    return [[`${row.name} → ${below[0][0]}`, ...tally(row)], ...below.slice(1)];
  });
}

const SCANS = ["grown", "leaks", "clean", "changed"];

export const LEAK_CHECKS = [
  ["each figure is the JSON's, and is whole on a phone", SCANS, async (page, json) => {
    await unfold(page, "main > :not(#profile)");
    assert.deepEqual(await texts(page, "#conclusion"), [json.conclusion]);
    await assertSums(page, json);
    assertMemory(await rows(page, "Memory"), json);
    assert.deepEqual(await rows(page, "Change since the baseline"), (json.growth ?? []).map((it) => [it.name, ...change(it), it.verdict]));
    const owners = [["Change since the baseline, by owner", json.owner_growth ?? [], change], ["Owners of the rest", json.retained ? [] : json.owners, tally]];
    for (const [heading, expected, figures] of owners) {
      const shown = await rows(page, heading);
      assert.deepEqual(shown.map((row) => row.slice(1)), expected.map(figures));
      expected.forEach(({ roots }, rank) => assert.ok(shown[rank][0].startsWith(roots[0]), shown[rank][0]));
    }
    assert.deepEqual(await cells(page, ".owner-tree .line:not(.headings)"), linesOf(json.retained ?? []));
    await assertFitsPhone(page, ".scan td, .owner-tree span");
  }],

  ["what grew is first, and the field that did not is no growth in any part of the page", ["grown"], async (page, json) => {
    assert.equal((await texts(page, "h2"))[0], "Change since the baseline, by owner");
    const growth = await rows(page, "Change since the baseline, by owner");
    assert.match(growth[0][0], /^g_server/);
    assert.doesNotMatch(growth.join(), /scratch/);
    // The graph is of the later scan, and each of its boxes is a row of the JSON's tree.
    const namesAndSizes = (tree) => tree.flatMap((row) => [`${row.name}: ${bytes(row.bytes)},`, ...namesAndSizes(row.children)]);
    const total = json.retained.reduce((sum, top) => sum + top.bytes, 0);
    const known = [`all: ${bytes(total)},`, ...namesAndSizes(json.retained)];
    const boxes = await page.$$eval(".flame:not(.bundle)", (all) => all.map((it) => it.title));
    assert.ok(boxes.some((title) => title.startsWith("scratch: ")), boxes.join("\n"));
    assert.deepEqual(boxes.filter((title) => !known.some((start) => title.startsWith(start))), []);
    assert.deepEqual(await texts(page, "#profile td"), []);
    const arenas = (await rows(page, "Arenas")).filter(([name]) => /used by threads? \d+/.test(name));
    assert.equal(arenas.length, json.threads);
  }],

  ["a search opens the way to a field", ["grown"], async (page) => {
    await page.type("#search", "scratch");
    const lines = await cells(page, ".owner-tree .line:not(.headings)");
    assert.deepEqual(lines.map(([name]) => name.split(/[ ,]/)[0]), ["g_server", "scratch"]);
  }],

  ["a search keeps the leaks with a frame that matches", ["leaks"], async (page, { groups }) => {
    assert.deepEqual(await texts(page, "#title"), ["Leaks in planted (libumem.core.zst)"]);
    assert.deepEqual((await texts(page, ".stack .site"))[0], groups[0].site);
    await page.type("#search", "LOSE_LIST");
    const expected = groups.filter(({ stack }) => stack.join().includes("lose_list"));
    assert.equal(expected.reduce((sum, group) => sum + group.bytes, 0), 800);
    assert.deepEqual((await rows(page, "Leaks")).map((row) => row.slice(1, 3)), expected.map(tally));
  }],

  ["a filter leaves only its own leaks, and says what it left out", ["focused"], async (page, { report }) => {
    const text = await page.$eval("body", (body) => body.innerText);
    assert.ok(text.includes(report.notes[0]));
    assert.doesNotMatch(text, /lose_cycle/);
    const [[site, size], ...others] = await cells(page, "#places section:first-child tbody tr");
    assert.deepEqual([site.split(" ")[0], size, others], ["planted.cpp:45", "800 B", []]);
  }],

  ["groups with no stacks have no table of functions", ["sizes"], async (page) => {
    assert.deepEqual(await texts(page, "#profile td"), []);
  }],

  ["a clean scan says so, and that its check passed", ["clean"], async (page, { gate }) => {
    assert.deepEqual(await texts(page, ".gate"), [`The check passed: ${gate.reason}.`]);
    assert.match((await texts(page, inSection("Leaks")))[0], /Nothing leaked/);
    assert.deepEqual(await texts(page, "#flames-heading"), []);
  }],

  // Its page and its JSON are of two runs, which lose the same blocks under other addresses and process IDs.
  ["a command has the sums, and each process has its own answer", ["command"], async (page, json) => {
    await unfold(page, "main > :not(#profile)");
    assert.deepEqual(await texts(page, "#conclusion"), [json.conclusion]);
    await assertSums(page, json);
    const lost = json.processes.map(({ summary: { definite, indirect } }) => ({
      bytes: definite.bytes + indirect.bytes,
      blocks: definite.blocks + indirect.blocks,
    }));
    assert.ok(lost.length > 1);
    assert.deepEqual((await rows(page, "Processes")).map((row) => row.slice(1)).sort(), lost.map(tally).sort());
    assert.equal((await texts(page, inSection("Memory"))).length, lost.length);
    await assertFitsPhone(page, ".scan td");
  }],
];
