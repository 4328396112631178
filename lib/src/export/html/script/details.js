// The callers, callees and lines of the function that was chosen.

const FIRST_NEIGHBOURS = 15;
/** The pixels that a cell's padding takes from the panel when it is in a row of the table. */
const CELL_PADDING = 10;
/** What the recorder's rows that are no function stand for. */
const MEANINGS = new Map([
  ["(waiting)", "Wall time in the queue for a processor or, in a recording made without --wall, in any wait."],
  ["(not sampled)", "The last moments of threads, very short processes, and those that could not be sampled."],
]);

/** The panel is held here because, on a narrow screen, it leaves the document with the table's rows. */
const details = byId("details");
/** The same width as in `style.css`. */
const isWide = matchMedia("(min-width: 60rem)");

/** The chosen function or, where there is room beside the table, the table's first. Otherwise -1. */
function detailedFunction() {
  if (chosenFunction() >= 0) return chosenFunction();
  return isWide.matches ? (listedFunctions()[0] ?? -1) : -1;
}

const fillDetails = whenChanged(
  () => [selectionKey(), detailedFunction()],
  () => {
    const name = detailedFunction();
    const { module, file } = view().functions;
    const row = functionRows()[name];
    const costs = [`self ${figureText(costOf("self", name))}`, `total ${figureText(costOf("total", name))}`];
    if (callsOf(name)) costs.push(`calls ${callsOf(name)}`);
    details.replaceChildren(
      element("h2", "", data.names[name]),
      element("p", "hint", MEANINGS.get(data.names[name]) ?? [data.texts[module[row]], data.texts[file[row]]].filter(Boolean).join(" · ")),
      element("p", "", costs.join(" · ")),
      button("Show its graph", () => showGraphOf(name), "more"),
      ...neighbourTable("Callers", name, CALLERS),
      ...neighbourTable("Callees", name, CALLEES),
      ...linesOf(name),
    );
  },
);

/**
 * Chooses a function, and goes to the flame graph, which is far above most rows of the table.
 * @param {number} name
 */
function showGraphOf(name) {
  chooseFunction(data.names[name]);
  byId("graph").scrollIntoView();
  focusGraph();
}

/**
 * The callers or the callees of a function, the costliest first. Recursion may have no figure.
 * @param {number} name
 * @param {Direction} direction
 */
function neighboursOf(name, direction) {
  const { caller, callee, calls, total, untimed } = view().edges;
  const [near, far] = direction === CALLERS ? [callee, caller] : [caller, callee];
  const edges = [];
  for (let edge = near.indexOf(name); edge >= 0; edge = near.indexOf(name, edge + 1)) edges.push(edge);
  edges.sort((one, other) => (calls[other] ?? 0) - (calls[one] ?? 0));
  const isUntimed = new Set(untimed);
  return largestFirst(total, edges).map((edge) => ({
    name: far[edge],
    figure: isUntimed.has(edge) ? null : figureOf(total, edge),
    calls: calls[edge] ?? 0,
  }));
}

/**
 * @param {string} heading
 * @param {number} name
 * @param {Direction} direction
 */
function neighbourTable(heading, name, direction) {
  const { edges, functions } = view();
  const neighbours = neighboursOf(name, direction);
  const cut = (direction === CALLERS ? edges.cutCallers : edges.cutCallees)[name];
  const [title, hint] = [element("h3", "", heading), cutHint(cut, heading.toLowerCase())];
  if (neighbours.length === 0) return [title, cut ? hint : element("p", "hint", "None were recorded.")];
  const hasCalls = functions.calls.length > 0;
  const headings = [heading.slice(0, -1), data.isDifference ? "Change" : "Total", "%", ...(hasCalls ? ["Calls"] : [])];
  /** @param {(typeof neighbours)[number]} neighbour */
  const rowOf = ({ name: other, figure, calls }) =>
    functionRow(other, [...figureAndShareCells(figure), ...(hasCalls ? [cell(callsText(calls))] : [])]);
  return [title, table(headings, neighbours, rowOf, FIRST_NEIGHBOURS), hint];
}

/**
 * A function's source, if the page has it, and otherwise the numbers of its lines that have a cost.
 * @param {number} name
 */
function linesOf(name) {
  const listings = shownListings().filter(({ functions }) => functions.includes(name));
  if (listings.length) return listings.flatMap((listing) => [element("h3", "", listing.file), sourceTable(listing)]);
  const { lines } = view();
  const rows = rowsWithCost(lines).filter((row) => lines.function[row] === name);
  if (rows.length === 0) return [];
  const isEstimate = hasEstimatedLines([name]);
  /** @param {number} row */
  const rowOf = (row) => element("tr", "", nameCell(data.texts[lines.text[row]]), ...figureAndShareCells({ ...figureOf(lines.cost, row), isEstimate }));
  return [element("h3", "", "Lines"), table(["Line", "Self", "%"], rows, rowOf), cutHint(lines.cut, "lines of all functions")];
}

/** Puts the details beside the table or, on a narrow screen, under the chosen row. */
function drawDetails() {
  const name = detailedFunction();
  const hadFocus = details.contains(document.activeElement);
  // The panel may be inside the table, and has such rows of its own.
  const rows = [...byId("functions").querySelectorAll(":scope > * > * > table > tbody > tr.link")];
  const row = rows.find((other) => /** @type {HTMLElement} */ (other).dataset.function === String(name));
  for (const other of rows) other.setAttribute("aria-current", String(other === row));
  if (name >= 0) fillDetails();
  details.hidden = name < 0;
  const earlierRow = details.closest("tr");
  if (isWide.matches) {
    if (details.parentElement !== byId("columns")) byId("columns").append(details);
    details.style.width = "";
  } else if (row) {
    row.after(rowBeneath(row, details));
    details.style.width = `${byId("functions").clientWidth - CELL_PADDING}px`;
  } else {
    byId("functions").before(details);
    details.style.width = "";
  }
  earlierRow?.remove();
  // The button that had the focus may be gone.
  if (hadFocus && !details.contains(document.activeElement)) details.focus();
}
