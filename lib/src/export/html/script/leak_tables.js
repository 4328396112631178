// The tables of a leak scan. Their figures are never rounded, and their names are never cut.

/** How many frames of a stack are shown before the rest is asked for. */
const FIRST_FRAMES = 5;
/** On a narrow screen, a row with more columns than this takes several lines. */
const MOST_NARROW_COLUMNS = 3;

/**
 * A whole number, with its sign if it is a change.
 * @param {number} value
 */
function exactText(value, isChange = false) {
  return withSign(wholeNumbers.format(Math.abs(value)), value, isChange);
}

/**
 * @param {number} value
 * @param {"" | " B"} unit
 */
function exactCell(value, unit, isChange = false) {
  return cell(exactText(value, isChange) + unit);
}

/**
 * The cells of bytes and of blocks.
 * @param {Tally} tally
 */
function tallyCells({ blocks, bytes }, isChange = false) {
  return [exactCell(bytes, " B", isChange), exactCell(blocks, "", isChange)];
}

/**
 * A table whose rows each have a name, some cells, and perhaps something beneath them.
 * @template Item
 * @param {string[]} headings
 * @param {Item[]} items
 * @param {(item: Item) => {name: string | HTMLElement, cells: HTMLElement[], beneath?: HTMLElement}} partsOf
 */
function scanTable(headings, items, partsOf, firstCount = Infinity) {
  /** @param {Item} item */
  const rowsOf = (item) => {
    const { name, cells, beneath } = partsOf(item);
    cells.forEach((made, column) => (made.dataset.heading = headings[column + 1]));
    const row = element("tr", beneath ? "continued" : "", element("td", "name", name), ...cells);
    return beneath ? [row, rowBeneath(row, beneath)] : [row];
  };
  const made = table(headings, items, rowsOf, firstCount);
  made.classList.add("scan", headings.length > MOST_NARROW_COLUMNS ? "stacked" : "plain");
  return made;
}

/**
 * The rows of `list` that the search matches, and a line that says what is left out.
 * @template Row
 * @param {FirstRows<Row>} list
 * @param {(row: Row) => string[]} textsOf
 */
function searched({ rows, count }, textsOf) {
  const matches = matcherOf(state.search);
  const found = rows.filter((row) => textsOf(row).some(matches));
  const sentences = [];
  if (found.length < rows.length) sentences.push(`The search matches ${exactText(found.length)} of ${exactText(rows.length)}.`);
  if (rows.length < count) sentences.push(`This page has the first ${exactText(rows.length)} of ${exactText(count)}; the JSON has all.`);
  return { found, hint: element("p", "hint", sentences.join(" ")) };
}

/**
 * The allocation stack of a group from the user's own site outward, if it has one.
 * @param {Growth} group
 */
function stackList({ stack, own_frames: { start, end } }) {
  if (stack.length === 0) return undefined;
  const frames = () => stack.map((frame, depth) => element("li", depth === start ? "site" : "", frame));
  const list = element("ul", "stack", ...frames().slice(start, Math.min(end, start + FIRST_FRAMES)));
  if (stack.length > list.children.length) {
    const whole = element("details", "", element("summary", "", `all ${stack.length} frames`), element("ul", "stack", ...frames()));
    list.append(element("li", "", whole));
  }
  return list;
}
