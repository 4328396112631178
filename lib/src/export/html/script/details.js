// The callers, callees and lines of the function that was chosen.

const MOST_NEIGHBOURS = 200;

let chosen = -1;

/** @param {number} index */
function choose(index) {
  const { own, total, calls, module, file, places } = data.functions;
  if (index >= own.length) return;
  chosen = index;
  markChosen();
  const figures = [`self ${amount(own[index])}`, `total ${amount(total[index])}`];
  if (calls[index]) figures.push(`calls ${callCount(calls[index])}`);
  byId("details").replaceChildren(
    element("h2", "", data.names[index]),
    element("p", "hint", [places[module[index]], places[file[index]]].filter(Boolean).join(" · ")),
    element("p", "", figures.join(" · ")),
    ...neighbours("Callers", 0),
    ...neighbours("Callees", 1),
    ...sourceLines(),
  );
}

/**
 * @param {string} heading
 * @param {0 | 1} end Which end of an edge is the neighbour.
 */
function neighbours(heading, end) {
  const edges = data.edges.filter((edge) => edge[1 - end] === chosen);
  edges.sort((one, other) => Math.abs(other[3] ?? 0) - Math.abs(one[3] ?? 0) || other[2] - one[2]);
  const rows = edges.slice(0, MOST_NEIGHBOURS).map((edge) => {
    const calls = hasCalls ? [element("td", "", callCount(edge[2]))] : [];
    return functionRow(edge[end], [...amountCells(edge[3]), ...calls]);
  });
  const part = rows.length < edges.length ? ` (the largest ${rows.length} of ${edges.length})` : "";
  const headings = ["Function", "Total", "", ...(hasCalls ? ["Calls"] : [])];
  const body = rows.length ? table(headings, rows) : element("p", "hint", "None were recorded.");
  return [element("h3", "", heading + part), body];
}

function sourceLines() {
  const rows = data.lines
    .filter((line) => line[0] === chosen)
    .map(([, place, own]) => element("tr", "", element("td", "name", place), ...amountCells(own)));
  return rows.length ? [element("h3", "", "Lines"), table(["Line", "Self", ""], rows)] : [];
}

/** Any row of a function, in the table or among the neighbours, opens it. */
function startDetails() {
  document.addEventListener("click", (event) => {
    const row = /** @type {Element} */ (event.target).closest("tr.link");
    if (!(row instanceof HTMLElement)) return;
    const isInside = byId("details").contains(row);
    choose(Number(row.dataset.function));
    // The row that had the focus is gone.
    if (isInside) byId("details").focus();
    else byId("details").scrollIntoView({ block: "nearest" });
  });
  byId("details").hidden = data.functions.own.length === 0;
  choose(0);
}
