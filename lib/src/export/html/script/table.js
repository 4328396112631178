// The table of functions. Only the first rows are in the page, so that any number opens quickly.

const PAGE_ROWS = 100;

/** @type {{title: string, values?: number[], span: number}[]} */
const columns = [
  { title: "Function", span: 1 },
  { title: "Self", values: data.functions.own, span: 2 },
  { title: "Total", values: data.functions.total, span: 2 },
  ...(hasCalls ? [{ title: "Calls", values: data.functions.calls, span: 1 }] : []),
];

const list = {
  /** Every function, in the order that was chosen. */
  order: data.functions.own.map((_, index) => index),
  /** @type {number[]} Those that the search matches. */
  matching: [],
  column: -1,
  isReversed: false,
};

const functionTable = /** @type {HTMLTableElement} */ (byId("functions"));

function startTable() {
  const cells = columns.map(({ title, span }, column) => {
    const button = element("button", "", title);
    const cell = element("th", column ? "" : "name", button);
    cell.colSpan = span;
    cell.addEventListener("click", () => sortBy(column));
    return cell;
  });
  functionTable.createTHead().append(element("tr", "", ...cells));
  byId("more").addEventListener("click", () => {
    const first = functionTable.tBodies[0].rows.length;
    addRows(5 * PAGE_ROWS);
    functionTable.tBodies[0].rows[first].querySelector("button")?.focus();
  });
  functionTable.addEventListener("keydown", (event) => {
    const row = /** @type {HTMLElement} */ (event.target).closest("tbody tr");
    const next = { ArrowDown: row?.nextElementSibling, ArrowUp: row?.previousElementSibling }[event.key];
    if (!next) return;
    event.preventDefault();
    next.querySelector("button")?.focus();
  });
}

/** @param {number} column */
function sortBy(column) {
  list.isReversed = list.column === column && !list.isReversed;
  list.column = column;
  const { values } = columns[column];
  const { names } = data;
  /** @type {(one: number, other: number) => number} */
  const compare = values
    ? (one, other) => values[other] - values[one]
    : (one, other) => Number(names[one] > names[other]) - Number(names[one] < names[other]);
  list.order.sort((one, other) => (list.isReversed ? -1 : 1) * compare(one, other) || one - other);
  functionTable.querySelectorAll("th").forEach((cell, at) => {
    const direction = Boolean(values) === list.isReversed ? "ascending" : "descending";
    cell.ariaSort = at === column ? direction : null;
  });
  drawTable();
}

function drawTable() {
  list.matching = list.order.filter(isMatch);
  functionTable.tBodies[0].replaceChildren();
  addRows(PAGE_ROWS);
}

/** @param {number} count */
function addRows(count) {
  const body = functionTable.tBodies[0];
  const { own, total, calls } = data.functions;
  for (const index of list.matching.slice(body.rows.length, body.rows.length + count)) {
    const cells = [...amountCells(own[index]), ...amountCells(total[index])];
    if (hasCalls) cells.push(element("td", "", callCount(calls[index])));
    body.append(functionRow(index, cells));
  }
  markChosen();
  const [shown, found] = [body.rows.length, list.matching.length];
  const part = shown < found ? `first ${wholeNumbers.format(shown)} of ` : "";
  const all = found < own.length ? ` matching, of ${wholeNumbers.format(own.length)}` : "";
  byId("count").textContent = part + wholeNumbers.format(found) + all;
  byId("more").hidden = shown === found;
}

function markChosen() {
  for (const row of functionTable.tBodies[0].rows) {
    row.ariaCurrent = String(Number(row.dataset.function) === chosen);
  }
}
