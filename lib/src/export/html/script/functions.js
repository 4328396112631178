// The table of functions.

/** The table opens far enough to show the chosen function, if that is among so many rows. */
const MOST_FIRST_ROWS = 2000;
/** The orders of a comparison that are by the signed change. Its column alone sorts by size. */
const SIGNED_ORDERS = ["grew", "shrank"];

/**
 * @typedef {object} Column
 * @property {string} key What the URL calls it.
 * @property {string} title
 * @property {(row: number) => number | string} valueOf
 * @property {boolean} [isText]
 * @property {boolean} [hasShare] Whether a column of percentages follows it.
 */

const hasModules = whenChanged(viewKey, () => new Set(view().functions.module).size > 1);

/** @returns {Column[]} */
function functionColumns() {
  const { name, self, total, calls, module } = view().functions;
  const metric = shownMetric();
  // A large decrease is as worth seeing as a large increase.
  /** @type {(values: number[]) => (row: number) => number} */
  const sizeIn = (values) => (row) => Math.abs(values[row]);
  /** @type {Column[]} */
  const columns = [{ key: "name", title: "Function", valueOf: (row) => data.names[name[row]], isText: true }];
  if (data.isDifference) {
    columns.push(
      { key: "old", title: "Old", valueOf: sizeIn(self.old[metric]) },
      { key: "new", title: "New", valueOf: sizeIn(self.new[metric]) },
    );
  }
  columns.push(
    { key: "self", title: data.isDifference ? "Change" : "Self", valueOf: sizeIn(self.value[metric]), hasShare: true },
    { key: "total", title: data.isDifference ? "With callees" : "Total", valueOf: sizeIn(total.value[metric]), hasShare: !data.isDifference },
  );
  if (calls.length) columns.push({ key: "calls", title: "Calls", valueOf: sizeIn(calls) });
  if (hasModules()) columns.push({ key: "module", title: "Module", valueOf: (row) => data.texts[module[row]], isText: true });
  return columns;
}

/** The column that the table is sorted by, and whether its usual order is reversed. */
function sorting() {
  const columns = functionColumns();
  /** @param {string} wanted */
  const find = (wanted) => columns.find(({ key }) => key === wanted);
  const column = /** @type {Column} */ (find((state.sort || data.sort).replace("-", "")) ?? find("self"));
  if (!SIGNED_ORDERS.includes(state.sort)) return { column, isReversed: state.sort.startsWith("-") };
  const changes = view().functions.self.value[shownMetric()];
  return { column: { ...column, valueOf: (/** @type {number} */ row) => changes[row] }, isReversed: state.sort === "shrank" };
}

const tableKey = () => [selectionKey(), state.sort, state.search, state.module];

/** The functions of the chosen module that the search matches, in the order of the table. */
const listedFunctions = whenChanged(tableKey, () => {
  const { functions } = view();
  const { column, isReversed } = sorting();
  const matches = searchMatches();
  let rows = [...functions.name.keys()];
  if (state.search.trim()) rows = rows.filter((row) => matches[functions.name[row]]);
  if (state.module) rows = rows.filter((row) => isInChosenModule(row, functions));
  const keys = functions.name.map((_, row) => column.valueOf(row));
  const totals = functions.total.value[shownMetric()];
  // Unless they are reversed, texts ascend and numbers descend.
  const sign = Boolean(column.isText) === isReversed ? -1 : 1;
  /** @type {(one: number, other: number) => number} */
  const byKey = (one, other) => sign * (Number(keys[one] > keys[other]) - Number(keys[one] < keys[other]));
  rows.sort((one, other) => byKey(one, other) || Math.abs(totals[other]) - Math.abs(totals[one]));
  return rows.map((row) => functions.name[row]);
});

/** @param {Column} column */
function sortableHeadings({ key, title, isText, hasShare }) {
  const { column: sorted, isReversed } = sorting();
  const sort = () => {
    navigate({ sort: sorted.key === key && !isReversed ? `-${key}` : key });
    // The table has been drawn again.
    /** @type {HTMLElement} */ (byId("functions").querySelector("[aria-sort] button")).focus();
  };
  const heading = element("th", key === "module" ? "module" : "", button(title, sort));
  if (sorted.key === key) heading.setAttribute("aria-sort", Boolean(isText) === isReversed ? "descending" : "ascending");
  return hasShare ? [heading, "%"] : [heading];
}

/**
 * How often a function was called, marked if that is an estimate.
 * @param {number} name
 */
function callsOf(name) {
  const { calls, estimatedCalls } = view().functions;
  const row = functionRows()[name];
  return calls[row] ? (estimatedCalls.includes(row) ? UNCERTAIN : "") + callsText(calls[row]) : "";
}

/** @param {number} name */
function rowOfFunction(name) {
  const { calls, module } = view().functions;
  const total = costOf("total", name);
  const cells = [...costCells(costOf("self", name)), ...(data.isDifference ? [figureCell(total)] : figureAndShareCells(total))];
  if (calls.length) cells.push(cell(callsOf(name)));
  if (hasModules()) {
    const text = data.texts[module[functionRows()[name]]];
    cells.push(Object.assign(element("td", "module hint", text), { title: text }));
  }
  return functionRow(name, cells);
}

function drawOrders() {
  const orders = data.isDifference ? [["self", "Largest first"], ["grew", "Grew"], ["shrank", "Shrank"]] : [];
  const choices = orders.map(([sort, text]) => ({ text, isPressed: (state.sort || data.sort) === sort, action: () => navigate({ sort }) }));
  drawChoices(byId("orders"), choices);
}

const drawTable = whenChanged(tableKey, () => {
  const found = listedFunctions();
  const { name: all, self, total } = view().functions;
  const chosen = found.indexOf(chosenFunction());
  const firstRows = chosen < MOST_FIRST_ROWS ? Math.max(FIRST_ROWS, chosen + 1) : FIRST_ROWS;
  byId("functions").replaceChildren(table(functionColumns().flatMap(sortableHeadings), found, rowOfFunction, firstRows));
  let count = wholeNumbers.format(all.length);
  if (found.length < all.length) count = `${wholeNumbers.format(found.length)} of ${count} ${state.module ? `in ${state.module}` : "match"}`;
  if (self.isChance[shownMetric()].includes(1)) count += `; ${UNCERTAIN} marks a change that may be chance`;
  if (Object.keys(total.range[shownMetric()]).length > 0) count += `; ${UNCERTAIN} with a range marks an estimate from call counts`;
  byId("count").textContent = count;
  drawOrders();
});
