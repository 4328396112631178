// The callers, callees and lines of the function that was chosen.

const FIRST_NEIGHBOURS = 15;
/** The pixels that a cell's padding takes from the panel when it is in a row of the table. */
const CELL_PADDING = 10;

/** The panel is held here because, on a narrow screen, it leaves the document with the table's rows. */
const details = byId("details");
/** The same width as in `style.css`. */
const isWide = matchMedia("(min-width: 60rem)");

/** The chosen function or, where there is room beside the table, the table's first. Otherwise -1. */
function detailedFunction() {
  if (chosenFunction() >= 0 && isFunction(chosenFunction())) return chosenFunction();
  return isWide.matches ? (listedFunctions()[0] ?? -1) : -1;
}

const fillDetails = whenChanged(
  () => [selectionKey(), detailedFunction()],
  () => {
    const name = detailedFunction();
    const { own, total } = functionCosts();
    const { calls, module, file, paths } = data.functions;
    const costs = [
      `self ${withRange(costText(own[name] ?? 0), boundsOf("ownRange", name))}`,
      `total ${withRange(costText(total[name] ?? 0), boundsOf("totalRange", name))}`,
    ];
    if (countedEdges() && calls[name]) costs.push(`calls ${callsText(calls[name])}`);
    details.replaceChildren(
      element("h2", "", data.names[name]),
      element("p", "hint", [paths[module[name]], paths[file[name]]].filter(Boolean).join(" · ")),
      element("p", "", costs.join(" · ")),
      button("Show its graph", () => showGraphOf(name), "more"),
      ...neighbourTable(data.leaks?.retained ? "Held by" : "Callers", neighboursOf(name, CALLERS)),
      ...neighbourTable(data.leaks?.retained ? "Holds" : "Callees", neighboursOf(name, CALLEES)),
      ...(selection().isPart ? [] : linesOf(name)),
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
  /** @type {HTMLElement} */ (byId("flames").querySelector('[tabindex="0"]')).focus({ preventScroll: true });
}

/**
 * @param {string} heading
 * @param {Neighbour[]} neighbours
 */
function neighbourTable(heading, neighbours) {
  if (neighbours.length === 0) return [element("h3", "", heading), element("p", "hint", "None were recorded.")];
  const headings = ["Name", data.isDifference ? "Change" : "Total", "%", ...(countedEdges() ? ["Calls"] : [])];
  /** @param {Neighbour} neighbour */
  const rowOf = ({ name, cost, calls, bounds }) => {
    const cells = valueAndShareCells(cost);
    if (cost !== null) addRange(cells[0], bounds);
    return functionRow(name, [...cells, ...(countedEdges() ? [cell(callsText(calls))] : [])]);
  };
  return [element("h3", "", heading), table(headings, neighbours, rowOf, FIRST_NEIGHBOURS)];
}

/**
 * A function's source, if the page has it, and otherwise the numbers of its lines that have a cost.
 * @param {number} name
 */
function linesOf(name) {
  const listings = data.listings.filter((listing) => listing.name === data.names[name]);
  if (listings.length) return listings.flatMap((listing) => [element("h3", "", listing.file), sourceTable(listing)]);
  const metric = shownMetric();
  const lines = data.lines.filter((line) => line.function === name && line.own[metric] !== 0);
  if (lines.length === 0) return [];
  /** @param {(typeof lines)[number]} line */
  const rowOf = ({ place, own }) => element("tr", "", nameCell(place), ...valueAndShareCells(own[metric]));
  return [element("h3", "", "Lines"), table(["Line", "Self", "%"], lines, rowOf)];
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
