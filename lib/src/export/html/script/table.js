// Tables of any length, which the keyboard treats as one stop.

const FIRST_ROWS = 100;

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
  const more = showFirst(`rows of ${cells[0].textContent}`, items.length, firstCount, (from, to, isAskedFor) => {
    const first = body.rows.length;
    for (let item = from; item < to; item++) body.append(...[rowsOf(items[item], item)].flat());
    keepOneTabStop(made, body.querySelector("button"));
    if (!isAskedFor) return;
    fitNames();
    body.rows[first].querySelector("button")?.focus();
  });
  made.addEventListener("keydown", moveInTable);
  made.addEventListener("focusin", (event) => keepOneTabStop(made, event.target));
  return element("div", "", element("div", "scroll", made), ...more);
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
