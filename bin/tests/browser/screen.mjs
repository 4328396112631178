// Reads the figures that a page shows, and holds them against a JSON report.

import assert from "node:assert/strict";

/** Runs in the page. Presses the button under `inside` whose text starts with the words `text`. */
export function pressInPage([inside, text]) {
  const buttons = [...document.querySelectorAll(`${inside} button`)];
  buttons.find((it) => `${it.textContent} `.startsWith(`${text} `)).click();
}

/** Runs in the page. Returns its sentences and, for each table, its rows as maps from heading to text. */
export function readScreen() {
  const rowsUnder = (selector, position = 0) => {
    const table = document.querySelectorAll(`${selector} table`)[position];
    if (!table?.checkVisibility()) return [];
    const headings = [...table.tHead.rows[0].cells].map((cell) => cell.firstChild.textContent);
    return [...table.tBodies[0].rows].map((row) => {
      const texts = [...row.cells].map((cell, column) => (column === 0 && cell.title) || cell.textContent);
      // A share belongs to the column before it.
      const keys = headings.map((heading, column) => (heading.startsWith("%") ? `${headings[column - 1]} %` : heading));
      return { name: texts[0], ...Object.fromEntries(keys.map((key, column) => [key, texts[column]])) };
    });
  };
  const text = (selector) => document.querySelector(selector)?.textContent;
  const neighbours = [0, 1].flatMap((position) => rowsUnder("#details", position));
  return {
    total: text('#metrics [aria-pressed="true"]').replace(/^\S+ /, ""),
    headline: text("#conclusion"),
    warnings: [...document.querySelectorAll("#warnings li")].map((item) => item.textContent),
    figures: text("#policy .figures"),
    root: document.querySelector(".flame").title,
    functions: rowsUnder("#functions"),
    sites: rowsUnder('[aria-label="Sites in your code"]'),
    modules: rowsUnder('[aria-label="Modules"]'),
    groups: rowsUnder("#policy"),
    cross: rowsUnder("#policy", 1),
    threads: rowsUnder("#threads"),
    series: rowsUnder("#series"),
    details: { name: text("#details h2"), costs: text("#details p:not(.hint)") },
    callers: neighbours.filter((row) => "Caller" in row),
    callees: neighbours.filter((row) => "Callee" in row),
  };
}

const UNITS = { KiB: 2 ** 10, MiB: 2 ** 20, GiB: 2 ** 30, ms: 1e-3 };

/** Asserts that `text` is `value`, as far as its digits go, and that a tie is rounded as in the text. */
export function assertShows(text, value, what) {
  const [, digits, decimals = "", unit] = /^~?([-+]?[\d,]+(?:\.(\d+))?) ?(\w*)/.exec(text) ?? assert.fail(`${what}: "${text}" for ${value}`);
  const scale = UNITS[unit] ?? 1;
  const error = Math.abs(Number(digits.replaceAll(",", "")) * scale - value);
  assert.ok(error <= 0.5001 * scale * 10 ** -decimals.length, `${what}: ${text} for ${value}`);
  const isTie = decimals !== "" && (Math.abs(value / scale) * 2 ** (decimals.length + 1)) % 2 === 1;
  if (isTie) assert.match(decimals, /[02468]$/, `${what}: the text rounds ${value} to the even digit`);
}

/** Asserts that `text` is `value`, with the mark and the range that the JSON's `bounds` and `change` call for. */
function assertFigure(text, value, { bounds, change }, what, { hasRange = true } = {}) {
  assertShows(text, value, what);
  const isEstimate = Boolean(bounds) && bounds.high - bounds.low > 1e-9;
  const isChance = Boolean(change) && value !== 0 && Math.abs(value) <= change.noise;
  assert.equal(text.startsWith("~"), isEstimate || isChance, `${what}: the mark of ${text}`);
  if (!isEstimate || !hasRange) return;
  const [, low, high] = / \(?([-+]?[\d,.]+(?: \w+)?) to ([^)]+)/.exec(text);
  assertShows(low, bounds.low, `${what}, at least`);
  assertShows(high, bounds.high, `${what}, at most`);
}

/** Asserts that a row has the cost, the share and any old and new cost of `entry`. */
function assertCost(row, heading, entry, whole) {
  const column = entry.change ? "Change" : heading;
  assertFigure(row[column], entry.value, entry, row.name);
  if (whole > 0) assertShows(row[`${column} %`], (100 * entry.value) / whole, `the share of ${row.name}`);
  if (!entry.change) return;
  assertShows(row.Old, entry.change.old, `${row.name} before`);
  assertShows(row.New, entry.change.new, `${row.name} after`);
}

/** Asserts that the rows are the largest of `entries`, and at least `least` of them. */
function assertTable(rows, heading, entries, whole, least) {
  const costly = entries.filter(({ value }) => value !== 0);
  assert.ok(rows.length >= Math.min(least, costly.length), `${rows.length} rows under ${heading}`);
  const left = new Set(entries);
  for (const row of rows) {
    const namesakes = [...left].filter(({ names }) => names.includes(row.name));
    const entry = namesakes.toSorted((one, other) => Math.abs(other.value) - Math.abs(one.value))[0] ?? assert.fail(`the JSON lacks ${row.name}`);
    assertCost(row, heading, entry, whole);
    entry.check?.(row);
    left.delete(entry);
  }
  const smallest = Math.min(...entries.filter((it) => !left.has(it)).map(({ value }) => Math.abs(value)));
  for (const { names, value } of left) assert.ok(Math.abs(value) <= smallest * (1 + 1e-6), `${names} is missing`);
}

const baseName = (path) => path.split(/[\\/]/).at(-1);
const wholeOf = (json, metric) => json.change?.old ?? json.total[metric];

/** Asserts that the total, the functions, the sites, the modules and the details are those of `json`. */
export function assertReport(screen, json, metric) {
  const whole = wholeOf(json, metric);
  assertFigure(screen.total, json.total[metric], json, "the total", { hasRange: false });
  assertFigure(screen.root.replace(/^all: (.*changed by )?/, ""), json.total[metric], json, "the root of the graph");
  if (json.change) {
    assert.equal(screen.headline.includes("within sampling noise"), json.total[metric] !== 0 && Math.abs(json.total[metric]) <= json.change.noise);
  }
  const namesOf = ({ name, module, file }) => [name, ...[module, "inlined", baseName(file ?? "")].map((mark) => `${name} (${mark})`)];
  const functions = json.functions.map((it) => {
    const check = (row) => {
      assertFigure(row.Total ?? row["With callees"], it.total[metric], { bounds: it.bounds }, `the total of ${it.name}`);
      if ("Calls" in row) assertShows(row.Calls || "0", it.self.calls, `the calls of ${it.name}`);
      if ("Module" in row && row.Module !== "(profiling itself)") assert.equal(row.Module, it.module ?? "(no module)");
    };
    return { names: namesOf(it), value: it.self[metric], bounds: it.self_bounds, change: it.change, check };
  });
  assertTable(screen.functions, "Self", functions, whole, 100);

  const siteRows = screen.sites.map((row) => ({ ...row, name: row.name.replace(/, inlined in .*/, "") }));
  const sites = (json.sites ?? []).map(({ name, file, line, total, change }) => ({
    names: [file && line ? `${baseName(file)}:${line} ${name}` : name],
    value: total[metric],
    change,
  }));
  // With no callers and no lines, the sites would only repeat the functions, and the text has none either.
  const saysMore = json.edges.length > 0 || json.sites?.some(({ line }) => line);
  assertTable(siteRows, "Total", saysMore ? sites : [], whole, 8);

  const modules = json.modules.map((it) => ({ ...it, names: [it.name ?? "(no module)"], value: it.self[metric] }));
  const moduleRows = screen.modules.filter(({ name }) => name !== "(profiling itself)");
  if (screen.modules.length > 0 || modules.filter(({ value }) => value).length > 1) assertTable(moduleRows, "Self", modules, whole, 7);
  for (const row of screen.modules.filter((it) => !moduleRows.includes(it))) assertShows(row.Self ?? row.Change, json.profiler[metric], row.name);

  const position = functions.findIndex(({ names }) => names.includes(screen.details.name));
  const [own, total] = screen.details.costs.split(" · ").map((part) => part.replace(/^\w+ /, ""));
  assertFigure(own, functions[position].value, functions[position], "self in the details");
  assertFigure(total, json.functions[position].total[metric], { bounds: json.functions[position].bounds }, "the total in the details");
  for (const [rows, near, far] of [[screen.callers, "callee", "caller"], [screen.callees, "caller", "callee"]]) {
    const edges = json.edges.filter((edge) => edge[near] === position);
    assert.equal(rows.length, Math.min(edges.length, 15), `${far}s of ${screen.details.name}`);
    for (const row of rows.filter((it) => it.Total || it.Change)) {
      const edge = edges.find((it) => functions[it[far]].names.includes(row.name));
      assertFigure(row.Total ?? row.Change, edge.total[metric], edge, `${far} ${row.name}`);
    }
  }
}

/** Asserts that the groups, the cross table and the threads are those of `json`. */
export function assertParts(screen, json, metric) {
  const entries = (parts = []) => parts.map((it) => ({ ...it, names: [it.name], value: it.total[metric] }));
  assertTable(screen.groups, metric, entries(json.groups), wholeOf(json, metric), Infinity);
  assert.equal(screen.cross.length, json.cross?.rows.length ?? 0);
  screen.cross.forEach((row, at) => json.cross.columns.forEach((name, column) => assertShows(row[name], json.cross.values[at][column], name)));
  const threads = new Map();
  for (const it of entries(json.threads)) threads.set(it.name, { ...it, value: it.value + (threads.get(it.name)?.value ?? 0) });
  if (threads.size > 1) assertTable(screen.threads, metric, [...threads.values()], wholeOf(json, metric), 6);
}

/** Asserts that each row of the table of a series is a track of `series`, or a sum of its tracks. */
export function assertSeries(screen, { points, groups }) {
  const rows = screen.series.filter(({ name }) => !name.endsWith("(figure)"));
  const others = groups.filter((track) => !rows.some(({ name }) => name === track.name));
  assert.equal(rows.at(-1).name, "(all)");
  for (const row of rows) {
    const tracks = { "(all)": groups, "(others)": others }[row.name] ?? groups.filter(({ name }) => name === row.name);
    const values = points.map((_, point) => tracks.reduce((sum, track) => sum + track.values[point], 0));
    values.forEach((value, point) => assertShows(row[`#${point + 1}`], value, `${row.name} in #${point + 1}`));
    assertShows(row.Growth, values.at(-1) - values[0], `the growth of ${row.name}`);
  }
}
