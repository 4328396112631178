// Cost by the place in the source, and by module.

const FIRST_PLACES = 8;

/**
 * Sorts `rows` from the largest cost, or the largest change, down.
 * @param {Costs} costs
 * @param {number[]} rows
 */
function largestFirst(costs, rows) {
  const values = costs.value[shownMetric()];
  return rows.sort((one, other) => Math.abs(values[other]) - Math.abs(values[one]));
}

/**
 * The rows of `places` that have a cost or a change, the largest first.
 * @param {Places} places
 */
function rowsWithCost({ text, cost }) {
  const values = cost.value[shownMetric()];
  return largestFirst(cost, [...text.keys()].filter((row) => values[row] !== 0));
}

/**
 * Says how many rows of a table the page had no room for, if any.
 * @param {number | undefined} count
 */
function cutHint(count, noun = "") {
  return element("p", "hint cut", count ? `The page has no room for ${wholeNumbers.format(count)} lighter ${noun}; the JSON has all.` : "");
}

/** The sites in the user's own code. */
function sitesSection() {
  const { sites } = view();
  const rows = rowsWithCost(sites);
  if (rows.length === 0) return [];
  /** @param {number} row */
  const rowOf = (row) => {
    const [text, host, cells] = [data.texts[sites.text[row]], sites.function[row], costCells(figureOf(sites.cost, row))];
    return host === null ? element("tr", "", nameCell(text), ...cells) : functionRow(host, cells, text);
  };
  return [section("Sites in your code", table(["Site", ...costHeadings("Total")], rows, rowOf, FIRST_PLACES), cutHint(sites.cut, "sites"))];
}

/** The self cost of each module, unless all of it is in one. A click lists only that module's functions. */
function modulesSection() {
  const { modules } = view();
  const rows = rowsWithCost(modules);
  if (rows.length < 2 && !state.module) return [];
  /** @param {number} row */
  const rowOf = (row) => filterRow("module", data.texts[modules.text[row]], costCells(figureOf(modules.cost, row)));
  return [section("Modules", table(["Module", ...costHeadings("Self")], rows, rowOf, FIRST_PLACES))];
}

/** The source listings, which are of the whole report. */
function shownListings() {
  return shownDump() < 0 && !state.group && !state.thread ? data.listings : [];
}

/**
 * Whether a filter or a hidden function has made the self cost of some functions, and so that of their
 * lines, an estimate.
 * @param {number[]} names
 */
function hasEstimatedLines(names) {
  return names.some((name) => costOf("self", name).bounds);
}

/** @param {Listing} listing */
function sourceTable({ lines, functions }) {
  const metric = shownMetric();
  const most = lines.reduce((largest, { own }) => Math.max(largest, Math.abs(own[metric])), 0);
  const [isEstimate, hasCalls] = [hasEstimatedLines(functions), lines.some(({ calls }) => calls)];
  /** @param {Listing["lines"][number]} line */
  const rowOf = ({ number, text, own, total, calls }) => {
    const costs = [
      cell(own[metric] ? markedText({ value: own[metric], isEstimate }) : ""),
      ...figureAndShareCells(total[metric] ? { value: total[metric], isEstimate } : null),
      ...(hasCalls ? [cell(callsText(calls ?? 0))] : []),
    ];
    const isHottest = most > 0 && Math.abs(own[metric]) === most;
    return element("tr", isHottest ? "hottest" : "", element("td", "hint", String(number)), ...costs, element("td", "code", text));
  };
  const made = table(["Line", "Self", "Total", "%", ...(hasCalls ? ["Calls made"] : []), "Source"], lines, rowOf, Infinity);
  made.querySelector("th")?.classList.remove("name");
  return made;
}

/**
 * A function's source, which is drawn once it is opened, and then scrolled to its hottest line.
 * @param {Listing} listing
 * @param {number} rank
 */
function foldedListing(listing, rank) {
  const own = markedText({ value: listing.own[shownMetric()], isEstimate: hasEstimatedLines(listing.functions) });
  const calls = listing.calls ? `, calls ${callsText(listing.calls)}` : "";
  const heading = `${listing.name} in ${listing.file}: self ${own}, total ${figureText(figureOf(listing.total, 0))}${calls}`;
  const folded = element("details", "", element("summary", "", heading));
  const fill = () => {
    folded.append(sourceTable(listing));
    const [box, line] = [".scroll", ".hottest"].map((it) => /** @type {HTMLElement | null} */ (folded.querySelector(it)));
    if (box && line) box.scrollTop = line.offsetTop - box.clientHeight / 2;
  };
  folded.addEventListener("toggle", fill, { once: true });
  folded.open = rank === 0;
  return folded;
}

function drawSource() {
  /** @param {Listing} listing */
  const size = ({ own }) => Math.abs(own[shownMetric()]);
  const [first, ...others] = [...shownListings()].sort((one, other) => size(other) - size(one)).map(foldedListing);
  byId("source").hidden = !first;
  if (!first) return;
  const rest = element("details", "others", element("summary", "hint", `${wholeNumbers.format(others.length)} more`));
  appendAll(rest, others);
  byId("source").replaceChildren(element("h2", "", "Source"), first, ...(others.length ? [rest] : []));
}

const drawPlaces = whenChanged(selectionKey, () => {
  byId("places").replaceChildren(...sitesSection(), ...modulesSection());
  // Two tables of old and new costs side by side would have no room for names.
  byId("places").className = data.isDifference ? "parts" : "pair";
  drawSource();
});
