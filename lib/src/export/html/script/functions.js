// The table of functions.

/** The mark of a change that sampling alone could have made. */
const WITHIN_NOISE = "~";

/**
 * @typedef {object} Column
 * @property {string} key What the URL calls it.
 * @property {string} title
 * @property {((name: number) => number) | null} valueOf It is null for the names.
 * @property {boolean} [hasShare] Whether a column of percentages follows it.
 */

/** @returns {Column[]} */
function functionColumns() {
  const { own, total, oldOwn } = functionCosts();
  // A large decrease is as worth seeing as a large increase.
  /** @type {(values: ArrayLike<number>) => (name: number) => number} */
  const sizeIn = (values) => (name) => Math.abs(values[name]);
  /** @type {Column[]} */
  const columns = [{ key: "name", title: data.leaks?.retained ? "Held by" : "Function", valueOf: null }];
  if (data.isDifference) {
    columns.push(
      { key: "old", title: "Old", valueOf: (name) => oldOwn[name] },
      { key: "new", title: "New", valueOf: (name) => oldOwn[name] + own[name] },
    );
  }
  const withCallees = data.leaks?.retained ? "With all it holds" : "With callees";
  columns.push(
    { key: "self", title: data.isDifference ? "Change" : "Self", valueOf: sizeIn(own), hasShare: true },
    { key: "total", title: data.isDifference ? withCallees : "Total", valueOf: sizeIn(total), hasShare: !data.isDifference },
  );
  if (countedEdges()) columns.push({ key: "calls", title: "Calls", valueOf: sizeIn(data.functions.calls) });
  return columns;
}

/** The column that the table is sorted by, and whether its usual order is reversed. */
function sorting() {
  const columns = functionColumns();
  /** @param {string} wanted */
  const find = (wanted) => columns.find(({ key }) => key === wanted);
  const column = /** @type {Column} */ (find(state.sort.replace("-", "")) ?? find("self"));
  return { column, isReversed: state.sort.startsWith("-") };
}

/** The functions that the search matches, in the order of the table. */
const listedFunctions = whenChanged(
  () => [selectionKey(), state.sort, state.search],
  () => {
    const { listed, total } = functionCosts();
    const { column, isReversed } = sorting();
    const { valueOf } = column;
    const { names } = data;
    const matches = searchMatches();
    /** @type {(one: number, other: number) => number} */
    const compare = valueOf
      ? (one, other) => valueOf(other) - valueOf(one) || Math.abs(total[other]) - Math.abs(total[one])
      : (one, other) => Number(names[one] > names[other]) - Number(names[one] < names[other]);
    const found = state.search.trim() ? listed.filter((name) => matches[name]) : [...listed];
    return found.sort((one, other) => (isReversed ? -1 : 1) * compare(one, other) || one - other);
  },
);

/** @param {Column} column */
function sortableHeadings({ key, title, valueOf, hasShare }) {
  const { column: sorted, isReversed } = sorting();
  const sort = () => {
    navigate({ sort: sorted.key === key && !isReversed ? `-${key}` : key });
    // The table has been drawn again.
    /** @type {HTMLElement} */ (byId("functions").querySelector("[aria-sort] button")).focus();
  };
  const heading = element("th", "", button(title, sort));
  // Unless they are reversed, names ascend and numbers descend.
  const isAscending = valueOf ? isReversed : !isReversed;
  if (sorted.key === key) heading.setAttribute("aria-sort", isAscending ? "ascending" : "descending");
  return hasShare ? [heading, "%"] : [heading];
}

/** @param {number} name */
function rowOfFunction(name) {
  const { own, total, oldOwn } = functionCosts();
  const hasNoise = shownMetric() === data.metric && !selection().isPart && own[name] !== 0;
  const mark = hasNoise && Math.abs(own[name]) <= data.functions.noise[name] ? WITHIN_NOISE : "";
  const totals = data.isDifference ? [cell(costText(total[name]))] : valueAndShareCells(total[name]);
  const cells = [...costCells(own[name], oldOwn[name], mark), ...totals];
  addRange(cells[cells.length - totals.length - 2], boundsOf("ownRange", name));
  addRange(totals[0], boundsOf("totalRange", name));
  if (countedEdges()) cells.push(cell(callsText(data.functions.calls[name])));
  return functionRow(name, cells);
}

const drawTable = whenChanged(
  () => [selectionKey(), state.sort, state.search],
  () => {
    const found = listedFunctions();
    const all = functionCosts().listed;
    byId("functions").replaceChildren(table(functionColumns().flatMap(sortableHeadings), found, rowOfFunction));
    let count = wholeNumbers.format(all.length);
    if (found.length < all.length) count = `${wholeNumbers.format(found.length)} of ${count} match`;
    if (data.functions.noise.some(Boolean)) count += `; ${WITHIN_NOISE} marks a change that may be chance`;
    if (Object.keys(data.functions.totalRange[shownMetric()]).length > 0) {
      count += `; ${ESTIMATE} with a range marks an estimate from call counts`;
    }
    byId("count").textContent = count;
  },
);
