// The report's data, and its numbers as text and as tables.

/**
 * @typedef {object} Data
 * @property {string} title
 * @property {string} metric
 * @property {string} unit
 * @property {number} whole What shares are shares of.
 * @property {boolean} isDifference
 * @property {[string, string][]} totals
 * @property {string[]} warnings
 * @property {string[]} notes
 * @property {string[]} names Those of the functions, and then of frames that are none.
 * @property {Record<"own" | "total" | "calls" | "module" | "file", number[]> & {places: string[]}} functions
 * @property {[number, number, number, number | null][]} edges Caller, callee, calls and cost.
 * @property {[number, string, number][]} lines Function, place and cost.
 * @property {Record<"name" | "depth" | "value" | "old", number[]> & {total: number}} flames
 * @property {Policy | null} [policy]
 * @property {Series | null} series
 */

/**
 * @typedef {object} Policy
 * @property {{name: string, total: Record<string, number>}[]} groups
 * @property {{name: string, value: number | null}[]} figures
 * @property {{rows: string[], columns: string[], values: number[][]}} [cross]
 * @property {{group: string, count: number, stacks: Explained[]}} [explain]
 */

/**
 * @typedef {object} Series
 * @property {{name: string, time: number | null}[]} points
 * @property {{name: string, values: number[]}[]} groups
 */

/**
 * @typedef {object} Explained
 * @property {Record<string, number>} total
 * @property {{line: number, text: string} | null} rule
 * @property {string[]} frames
 */

/** @param {string} id */
function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/** @type {Data} */
const data = JSON.parse(byId("data").textContent ?? "");
const hasCalls = data.functions.calls.length > 0;
const wholeNumbers = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });

/**
 * An element. Strings become text nodes, so they are never read as markup.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} className
 * @param {...(Node | string)} children
 */
function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

/**
 * A value as the text report shows it.
 * @param {number} value
 * @param {string} unit
 */
function plain(value, unit = data.unit) {
  const size = Math.abs(value);
  if (unit === "seconds") return `${value.toFixed(3)} s`;
  if (unit === "nanoseconds") return `${(value / 1e9).toFixed(3)} s`;
  if (unit !== "bytes") {
    return size < 1000 ? String(Number(value.toFixed(2))) : wholeNumbers.format(value);
  }
  if (size >= 10 * 2 ** 30) return `${(value / 2 ** 30).toFixed(1)} GiB`;
  if (size >= 10 * 2 ** 20) return `${(value / 2 ** 20).toFixed(1)} MiB`;
  return `${wholeNumbers.format(value)} B`;
}

/** @param {number} value */
function sign(value) {
  return data.isDifference && value > 0 ? "+" : "";
}

/** @param {number} value */
function amount(value) {
  return sign(value) + plain(value);
}

/** @param {number} calls */
function callCount(calls) {
  return calls ? sign(calls) + wholeNumbers.format(calls) : "";
}

/**
 * The cells of a value and of its share of the whole.
 * @param {number | null} value
 */
function amountCells(value) {
  const share = element("td", "share");
  if (value !== null && data.whole > 0) {
    const percent = (100 * value) / data.whole;
    share.append(`${sign(value)}${percent.toFixed(1)}%`);
    share.style.setProperty("--share", `${Math.abs(percent)}%`);
  }
  return [element("td", "", value === null ? "" : amount(value)), share];
}

/**
 * @param {string[]} headings The first is that of the names.
 * @param {HTMLTableRowElement[]} rows
 */
function table(headings, rows) {
  const cells = headings.map((text, column) => element("th", column ? "" : "name", text));
  const body = element("tbody", "");
  for (const row of rows) body.append(row);
  return element("table", "", element("thead", "", element("tr", "", ...cells)), body);
}

/**
 * A row that opens a function's details.
 * @param {number} index
 * @param {HTMLElement[]} cells
 */
function functionRow(index, cells) {
  const name = element("button", "", data.names[index]);
  name.title = data.names[index];
  const row = element("tr", "link", element("td", "name", name), ...cells);
  row.dataset.function = String(index);
  return row;
}
