// Elements, cells and tables.

/** About how wide a character of a name is, in pixels. */
const CHARACTER_WIDTH = 7;
const FIRST_ROWS = 100;
const MORE_ROWS = 500;

/**
 * An element. Strings become text nodes, so they are never read as markup.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} className
 * @param {...(Node | string)} children
 */
function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

/**
 * @param {string} text
 * @param {() => void} action
 */
function button(text, action, className = "") {
  const made = element("button", className, text);
  made.addEventListener("click", action);
  return made;
}

/**
 * @param {string} heading
 * @param {...(Node | string)} children
 */
function section(heading, ...children) {
  const made = element("section", "", element("h2", "", heading), ...children);
  made.ariaLabel = heading;
  return made;
}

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
function amountCells(value, mark = "") {
  if (value === null) return [cell(""), cell("", "share")];
  const { whole } = selection();
  const share = cell(percentage(value, whole), "share");
  share.style.setProperty("--share", percentage(Math.abs(value), whole, false));
  return [cell(mark + amount(value)), share];
}

/**
 * The cells of a cost: in a comparison the old, the new and the change, and otherwise only the cost.
 * @param {number} value
 * @param {number} old
 */
function costCells(value, old, mark = "") {
  const sides = data.isDifference ? [cell(plain(old)), cell(plain(old + value))] : [];
  return [...sides, ...amountCells(value, mark)];
}

/**
 * The headings of `costCells`.
 * @param {string} cost What the cost is called where it is no change.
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
  const row = linkRow(prefix + data.names[name], cells, () => choose(data.names[name]));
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
    const room = widths[index] - (prefix.length + 2) * CHARACTER_WIDTH;
    /** @type {Element} */ (cells[0].firstElementChild).textContent = prefix + abridged(Number(dataset.function), room);
  });
}

/** @param {string} heading */
function headingCell(heading) {
  if (heading !== "%") return element("th", "", heading);
  // Beside an old and a new cost, a bare percentage would be read as the growth of that row.
  return data.isDifference ? element("th", "share old-share", "% of old total") : element("th", "share", "%");
}

/**
 * A table that has only its first rows until more are asked for, so that any number opens quickly.
 * @template Item
 * @param {(string | HTMLElement)[]} headings The first is that of the names.
 * @param {ArrayLike<Item>} items
 * @param {(item: Item, index: number) => HTMLElement | HTMLElement[]} rowsOf
 */
function table(headings, items, rowsOf, firstCount = FIRST_ROWS) {
  const cells = headings.map((heading) => (typeof heading === "string" ? headingCell(heading) : heading));
  cells[0].classList.add("name");
  const body = element("tbody", "");
  const made = element("table", "", element("thead", "", element("tr", "", ...cells)), body);
  let shown = 0;
  /** @param {number} count */
  const addRows = (count) => {
    const end = Math.min(shown + count, items.length);
    for (; shown < end; shown++) body.append(...[rowsOf(items[shown], shown)].flat());
    more.textContent = `Show more (${wholeNumbers.format(items.length - shown)} left)`;
    more.hidden = shown === items.length;
    keepOneTabStop(made, body.querySelector("button"));
  };
  const more = button("", () => {
    const first = body.rows.length;
    addRows(MORE_ROWS);
    fitNames();
    body.rows[first].querySelector("button")?.focus();
  }, "more");
  addRows(firstCount);
  made.addEventListener("keydown", moveInTable);
  made.addEventListener("focusin", (event) => keepOneTabStop(made, event.target));
  return element("div", "", element("div", "scroll", made), more);
}

/**
 * The buttons of `table` itself, in order, without those of a table inside it.
 * @param {HTMLTableElement} table
 */
function buttonsOf(table) {
  return [.../** @type {NodeListOf<HTMLElement>} */ (table.querySelectorAll(":scope > * > tr > * > button"))];
}

/**
 * Makes `stop` the one button of `table` that the Tab key reaches. The arrows reach the others.
 * @param {HTMLTableElement} table
 * @param {EventTarget | null} stop
 */
function keepOneTabStop(table, stop) {
  const buttons = buttonsOf(table);
  if (stop !== null && !buttons.some((other) => other === stop)) return;
  for (const other of buttons) other.tabIndex = other === (stop ?? buttons[0]) ? 0 : -1;
}

/** @param {KeyboardEvent} event */
function moveInTable(event) {
  const buttons = buttonsOf(/** @type {HTMLTableElement} */ (event.currentTarget));
  const position = buttons.findIndex((other) => other === event.target);
  const step = { ArrowDown: 1, ArrowRight: 1, ArrowUp: -1, ArrowLeft: -1 }[event.key];
  if (position < 0 || !step) return;
  event.preventDefault();
  buttons[position + step]?.focus();
}

/**
 * Draws a row of buttons of which one is pressed, and keeps the focus where it is.
 * @param {HTMLElement} parent
 * @param {{text: string, isPressed: boolean, action: () => void}[]} choices
 */
function drawChoices(parent, choices) {
  const focused = [...parent.children].findIndex((child) => child === document.activeElement);
  const buttons = choices.map(({ text, isPressed, action }) => {
    const made = button(text, action);
    made.setAttribute("aria-pressed", String(isPressed));
    return made;
  });
  parent.replaceChildren(...buttons);
  buttons[focused]?.focus();
}
