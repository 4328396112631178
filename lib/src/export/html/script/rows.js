// The cells and rows of tables, and the fitting of names to them.

/** About how wide a character of a name is, in pixels. */
const CHARACTER_WIDTH = 7;
/** How many characters' width the padding of a cell takes. */
const PADDING_CHARACTERS = 2;

/**
 * The longest form of a name that fits `width` pixels: all of them keep the function's own name.
 * @param {number} name A position in `data.names`.
 * @param {number} width
 */
function abridged(name, width) {
  const forms = [data.names[name], ...(data.shorterNames[name] ?? [])];
  return forms.find((form) => form.length * CHARACTER_WIDTH <= width) ?? forms[forms.length - 1];
}

/**
 * A cell that is red for growth and blue for less, if its text has a sign.
 * @param {string} text
 */
function cell(text, className = "") {
  const made = element("td", className, text);
  if (/^~?\+/.test(text)) made.classList.add("grew");
  if (/^~?-/.test(text)) made.classList.add("shrank");
  return made;
}

/**
 * The cell of a figure, with its range if it is an estimate.
 * @param {Figure} figure
 */
function figureCell(figure) {
  const made = cell(markedText(figure));
  if (figure.bounds) made.append(element("span", "range", ` ${rangeText(figure)}`));
  return made;
}

/**
 * The cells of a figure and of its share of the whole.
 * @param {Figure | null} figure
 */
function figureAndShareCells(figure, whole = wholeOf()) {
  if (figure === null) return [cell(""), cell("", "share")];
  const percent = percentText(figure.value, whole);
  const share = cell((figure.bounds || figure.isEstimate) && percent ? UNCERTAIN + percent : percent, "share");
  share.style.setProperty("--share", percentText(Math.abs(figure.value), whole, false));
  return [figureCell(figure), share];
}

/**
 * The cells of a cost: in a comparison the old, the new and the change, and otherwise only the cost.
 * @param {Figure} figure
 */
function costCells(figure, whole = wholeOf()) {
  const sides = data.isDifference ? [figure.old ?? 0, figure.new ?? 0] : [];
  const mark = figure.bounds ? UNCERTAIN : "";
  return [...sides.map((side) => cell(mark + valueText(side))), ...figureAndShareCells(figure, whole)];
}

/**
 * The headings of `costCells`.
 * @param {string} cost The heading of the cost where there is no comparison.
 */
function costHeadings(cost) {
  return data.isDifference ? ["Old", "New", "Change", "%"] : [cost, "%"];
}

/**
 * The first cell of a row.
 * @param {string} name
 * @param {...(Node | string)} shown
 */
function nameCell(name, ...shown) {
  const made = element("td", "name", ...(shown.length ? shown : [name]));
  made.title = name;
  return made;
}

/**
 * A row that acts when it is clicked, or when Enter is pressed on its name.
 * @param {string} name
 * @param {HTMLElement[]} cells
 * @param {() => void} action
 */
function linkRow(name, cells, action) {
  const row = element("tr", "link", nameCell(name, element("button", "", name)), ...cells);
  row.addEventListener("click", () => keepInPlace(isWide.matches && details.contains(row) ? byId("columns") : row, action));
  return row;
}

/**
 * Runs `action`, and scrolls so that `anchor` stays under the pointer though the graph above it changes.
 * @param {HTMLElement} anchor
 * @param {() => void} action
 */
function keepInPlace(anchor, action) {
  const before = anchor.getBoundingClientRect().top;
  action();
  if (!anchor.isConnected) return;
  const moved = () => anchor.getBoundingClientRect().top - before;
  scrollBy(0, moved());
  // At an end of the page there is nowhere to scroll to, so the graph or the page keeps some room.
  const room = moved() < 0 ? byId("graph") : document.body;
  if (Math.abs(moved()) >= 1) room.style.minHeight = `${room.offsetHeight + Math.abs(moved())}px`;
  scrollBy(0, moved());
}

/**
 * A row that chooses a module, a group or a thread, or all of them again.
 * @param {"module" | "group" | "thread"} field
 * @param {string} name
 * @param {HTMLElement[]} cells
 */
function filterRow(field, name, cells) {
  // A view is of a group or of a thread, and never of both.
  const others = field === "module" ? {} : { group: "", thread: "", zoom: "" };
  const row = linkRow(name, cells, () => navigate({ ...others, [field]: state[field] === name ? "" : name }));
  Object.assign(row.dataset, { field, name });
  row.ariaCurrent = String(state[field] === name);
  return row;
}

/**
 * A row that shows a function.
 * @param {number} name A position in `data.names`.
 * @param {HTMLElement[]} cells
 */
function functionRow(name, cells, prefix = "") {
  const row = linkRow(prefix + data.names[name], cells, () => chooseFunction(data.names[name]));
  row.dataset.function = String(name);
  row.dataset.prefix = prefix;
  return row;
}

/** Abridges the name in each function's row to the room that it has. */
function fitNames() {
  const rows = [.../** @type {NodeListOf<HTMLTableRowElement>} */ (document.querySelectorAll("tr[data-function]"))];
  const long = rows.filter((row) => Number(row.dataset.function) in data.shorterNames);
  // All are measured before any is changed, so that the page is laid out once.
  const widths = long.map((row) => row.cells[0].clientWidth);
  long.forEach(({ dataset, cells }, index) => {
    const prefix = dataset.prefix ?? "";
    const room = widths[index] - (prefix.length + PADDING_CHARACTERS) * CHARACTER_WIDTH;
    /** @type {Element} */ (cells[0].firstElementChild).textContent = prefix + abridged(Number(dataset.function), room);
  });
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
