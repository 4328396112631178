// The cells and rows of tables, and the fitting of names to them.

/** About how wide a character of a name is, in pixels. */
const CHARACTER_WIDTH = 7;
/** How many characters' width the padding of a cell takes. */
const PADDING_CHARACTERS = 2;

/**
 * The longest form of a name that fits `width` pixels: template arguments and parameters go first.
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
 * The cells of a value and of its share of the whole.
 * @param {number | null} value
 */
function valueAndShareCells(value, mark = "") {
  if (value === null) return [cell(""), cell("", "share")];
  const { whole } = selection();
  const share = cell(percentText(value, whole), "share");
  share.style.setProperty("--share", percentText(Math.abs(value), whole, false));
  return [cell(mark + costText(value)), share];
}

/**
 * Marks `made`, the cell of a figure, and adds its range if it is an estimate.
 * @param {HTMLElement} made
 * @param {Bounds} bounds
 */
function addRange(made, bounds) {
  if (!bounds) return;
  if (!made.textContent?.startsWith(ESTIMATE)) made.prepend(ESTIMATE);
  made.append(element("span", "range", ` ${costText(bounds[0])} to ${costText(bounds[1])}`));
}

/**
 * The cells of a cost: in a comparison the old, the new and the change, and otherwise only the cost.
 * @param {number} value
 * @param {number} old
 */
function costCells(value, old, mark = "") {
  const sides = data.isDifference ? [cell(valueText(old)), cell(valueText(old + value))] : [];
  return [...sides, ...valueAndShareCells(value, mark)];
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
  row.addEventListener("click", action);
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
