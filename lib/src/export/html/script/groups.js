// The parts that the page can be narrowed to: a policy's groups, with their cross table and
// explanation, and threads.

const MOST_EXPLAINED_FRAMES = 40;
const FIRST_THREADS = 6;
const FIRST_GROUP_HUE = 215;
/** In degrees. Hues that are this far apart tell neighbouring groups apart. */
const GOLDEN_ANGLE = 137.5;

/** @param {number} group */
function groupColour(group) {
  const hue = (FIRST_GROUP_HUE + GOLDEN_ANGLE * group) % 360;
  const lightness = group % 2 ? 60 : 50;
  return `hsl(${hue} 58% ${lightness}%)`;
}

/** @param {number} group */
function swatch(group) {
  const made = element("span", "swatch");
  made.style.background = groupColour(group);
  return made;
}

/**
 * The row of a policy's group. A click shows only that group's functions, or all again.
 * @param {string} name
 * @param {number} group
 * @param {HTMLElement[]} cells
 */
function groupRow(name, group, cells) {
  const row = filterRow("group", name, cells);
  row.cells[0].prepend(swatch(group));
  return row;
}

/** @param {string} heading */
function headingWithDump(heading) {
  return element("h2", "", shownDump() >= 0 ? `${heading} in dump #${state.dump}` : heading);
}

const drawPolicy = whenChanged(
  () => [shownDump(), shownMetric()],
  () => {
    const [parent, whole] = [byId("policy"), findView()];
    parent.hidden = !whole?.policy;
    if (!whole?.policy) return;
    const { cross, explain } = whole.policy;
    const metric = data.metrics[shownMetric()].name;
    /** @type {(text: number, row: number) => HTMLElement} */
    const rowOf = (text, row) => groupRow(data.texts[text], row, costCells(figureOf(whole.groups.cost, row), wholeOf(whole)));
    parent.replaceChildren(headingWithDump("Groups"), table(["Group", ...costHeadings(metric)], whole.groups.text, rowOf));
    if (cross && whole.cross) parent.append(...crossTable(cross, whole.cross[shownMetric()]));
    if (whole.figures.length) parent.append(element("p", "hint figures", `Figures: ${whole.figures.join(" · ")}`));
    if (explain) parent.append(...explanation(explain, metric));
  },
);

const drawThreads = whenChanged(
  () => [shownDump(), shownMetric()],
  () => {
    const [parent, whole] = [byId("threads"), findView()];
    parent.hidden = !whole || whole.threads.text.length < 2;
    if (!whole || parent.hidden) return;
    const { text, cost } = whole.threads;
    const { name } = data.metrics[shownMetric()];
    // A recording has each thread's processor time beside its wall time.
    const beside = data.metrics.filter((other) => !data.isDifference && other.name === (name === "wall" ? "seconds" : "wall"));
    /** @param {number} row */
    const rowOf = (row) => {
      const others = beside.map((other) => cell(markedText(figureOf(cost, row, data.metrics.indexOf(other)), other)));
      const made = filterRow("thread", data.texts[text[row]], [...costCells(figureOf(cost, row), wholeOf(whole)), ...others]);
      const count = whole.threadCounts[row];
      if (count > 1) made.cells[0].append(element("span", "hint", ` (${wholeNumbers.format(count)} threads)`));
      return made;
    };
    const headings = ["Thread", ...costHeadings(name), ...beside.map((other) => other.name)];
    parent.replaceChildren(headingWithDump("Threads"), table(headings, largestFirst(cost, [...text.keys()]), rowOf, FIRST_THREADS));
  },
);

/**
 * @param {NonNullable<Policy["cross"]>} cross
 * @param {number[][]} values
 */
function crossTable({ rows, columns }, values) {
  /** @type {(row: string, position: number) => HTMLElement} */
  const rowOf = (row, position) => groupRow(row, position, values[position].map((value) => cell(costText(value))));
  return [element("h3", "", `${data.metrics[shownMetric()].name} by both policies`), table(["Group", ...columns], rows, rowOf)];
}

/**
 * @param {NonNullable<Policy["explain"]>} explain
 * @param {string} metric
 */
function explanation({ group, count, stacks }, metric) {
  const explained = stacks.flatMap(({ total, rule, frames, label }) => {
    const cause = rule ? `line ${rule.line}: ${rule.text}` : "no rule";
    const items = frames.slice(0, MOST_EXPLAINED_FRAMES).map((frame) => element("li", "", frame));
    if (label) items.unshift(element("li", "", `[${label}]`));
    const more = frames.length - MOST_EXPLAINED_FRAMES;
    if (more > 0) items.push(element("li", "hint", `and ${wholeNumbers.format(more)} more ${more === 1 ? "frame" : "frames"}`));
    return [element("p", "", `${costText(total[metric])}, by ${cause}`), element("ul", "stack", ...items)];
  });
  return [element("h3", "", `${group}: ${stacks.length} of ${count} stacks`), ...explained];
}

/** Marks the chosen rows, and says what the rest of the page is of, or that the page lacks that. */
function drawFilter() {
  for (const row of /** @type {NodeListOf<HTMLElement>} */ (document.querySelectorAll("tr[data-field]"))) {
    row.ariaCurrent = String(state[/** @type {keyof State} */ (row.dataset.field)] === row.dataset.name);
  }
  const parts = [];
  if (state.group) parts.push(`the group ${state.group}`);
  if (state.thread) parts.push(`the thread ${state.thread}`);
  if (shownDump() >= 0) parts.push(`dump #${state.dump}, ${data.charts[data.metric]?.points[shownDump()].name}`);
  const showAll = button(shownDump() >= 0 ? "Show all of the last dump" : "Show all", () => {
    navigate({ group: "", thread: "", dump: "", zoom: "" });
    focusGraph();
  });
  const subject = parts.join(" in ");
  const sentence = chosenView()
    ? `Below is only ${subject}, which counts as 100%. `
    : `This page leaves out the functions of ${subject}. A report of that alone has them. `;
  byId("filter").hidden = parts.length === 0;
  byId("filter").replaceChildren(sentence, showAll);
  byId("chosen").hidden = !chosenView();
}
