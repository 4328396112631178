// The callers, callees and lines of the function that was chosen.

const FIRST_NEIGHBOURS = 15;

/** The page keeps it while it is taken out of the document. */
const details = byId("details");
const isWide = matchMedia("(min-width: 60rem)");

/** The chosen function or, where there is room beside the table, its first. Otherwise -1. */
function detailedFunction() {
  if (chosenFunction() >= 0 && isFunction(chosenFunction())) return chosenFunction();
  return isWide.matches ? (listedFunctions()[0] ?? -1) : -1;
}

const fillDetails = whenChanged(
  () => [selectionKey(), detailedFunction()],
  () => {
    const name = detailedFunction();
    const [{ own, total }, { calls, module, file, places }] = [figures(), data.functions];
    const costs = [`self ${amount(own[name] ?? 0)}`, `total ${amount(total[name] ?? 0)}`];
    if (countedEdges() && calls[name]) costs.push(`calls ${callCount(calls[name])}`);
    details.replaceChildren(
      element("h2", "", data.names[name]),
      element("p", "hint", [places[module[name]], places[file[name]]].filter(Boolean).join(" · ")),
      element("p", "", costs.join(" · ")),
      button("Show its graph", () => showGraphOf(name), "more"),
      ...neighbourTable(data.leaks?.retained ? "Held by" : "Callers", neighboursOf(name, -1)),
      ...neighbourTable(data.leaks?.retained ? "Holds" : "Callees", neighboursOf(name, 1)),
      ...(selection().isPart ? [] : linesOf(name)),
    );
  },
);

/**
 * Chooses a function, and goes to the flame graph, which is far above most rows of the table.
 * @param {number} name
 */
function showGraphOf(name) {
  choose(data.names[name]);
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
  const rowOf = ({ name, cost, calls }) =>
    functionRow(name, [...amountCells(cost), ...(countedEdges() ? [cell(callCount(calls))] : [])]);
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
  const rowOf = ({ place, own }) => element("tr", "", nameCell(place), ...amountCells(own[metric]));
  return [element("h3", "", "Lines"), table(["Line", "Self", "%"], lines, rowOf)];
}

/** Puts the details beside the table or, on a narrow screen, under the chosen row. */
function drawDetails() {
  const [name, hadFocus] = [detailedFunction(), details.contains(document.activeElement)];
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
    details.style.width = `${byId("functions").clientWidth - 10}px`;
  } else {
    byId("functions").before(details);
    details.style.width = "";
  }
  earlierRow?.remove();
  // The button that had the focus may be gone.
  if (hadFocus && !details.contains(document.activeElement)) details.focus();
}

/**
 * A row as wide as `row`, with `content` in its one cell.
 * @param {Element} row
 * @param {HTMLElement} content
 */
function rowBeneath(row, content) {
  const only = element("td", "beneath", content);
  only.colSpan = row.children.length;
  return element("tr", "", only);
}
