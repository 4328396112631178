// A policy's groups: their totals, a cross table and an explanation.

const MOST_EXPLAINED_FRAMES = 40;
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
 * The row of a group. With a policy, a click shows only that group's functions, or all again.
 * @param {string} name
 * @param {number} group
 * @param {HTMLElement[]} cells
 */
function groupRow(name, group, cells) {
  if (!data.policy) return element("tr", "", nameCell(name, swatch(group), name), ...cells);
  const row = linkRow(name, cells, () => navigate({ group: state.group === name ? "" : name, zoom: "" }));
  row.cells[0].prepend(swatch(group));
  row.dataset.group = name;
  return row;
}

const drawPolicy = whenChanged(
  () => [shownDump(), shownMetric()],
  () => {
    if (!data.policy) return;
    const { groups, figures, cross, explain } = data.policy;
    const parent = byId("policy");
    const metric = data.metrics[shownMetric()].name;
    /** @type {(group: Policy["groups"][number], position: number) => HTMLElement} */
    const rowOf = ({ name, total, bounds }, position) => {
      const earlier = data.series?.groups[position]?.values[shownDump()];
      const cells = valueAndShareCells(earlier ?? total[metric] ?? null);
      if (bounds && bounds.low < bounds.high && shownMetric() === data.metric) addRange(cells[0], [bounds.low, bounds.high]);
      return groupRow(name, position, cells);
    };
    parent.hidden = false;
    const heading = shownDump() >= 0 ? `Groups in dump #${state.dump}` : "Groups";
    parent.replaceChildren(element("h2", "", heading), table(["Group", metric, "%"], groups, rowOf));
    if (shownDump() >= 0) return;
    if (cross) parent.append(...crossTable(cross));
    if (figures.length) parent.append(element("p", "hint", `Figures: ${figures.map(figureText).join(" · ")}`));
    if (explain) parent.append(...explanation(explain, metric));
  },
);

/** @param {Policy["figures"][number]} figure */
function figureText({ name, value }) {
  if (value === null) return `${name} absent`;
  return `${name} ${withSign(countText(value), value, false)}`;
}

/** @param {NonNullable<Policy["cross"]>} cross */
function crossTable({ rows, columns, values }) {
  const metric = data.metrics[data.metric];
  /** @type {(row: string, position: number) => HTMLElement} */
  const rowOf = (row, position) => groupRow(row, position, values[position].map((value) => cell(costText(value, metric))));
  return [element("h3", "", `${metric.name} by both policies`), table(["Group", ...columns], rows, rowOf)];
}

/**
 * @param {NonNullable<Policy["explain"]>} explain
 * @param {string} metric
 */
function explanation({ group, count, stacks }, metric) {
  const explained = stacks.flatMap(({ total, rule, frames }) => {
    const cause = rule ? `line ${rule.line}: ${rule.text}` : "no rule";
    const items = frames.slice(0, MOST_EXPLAINED_FRAMES).map((frame) => element("li", "", frame));
    return [element("p", "", `${costText(total[metric])}, by ${cause}`), element("ul", "stack", ...items)];
  });
  return [element("h3", "", `${group}: ${stacks.length} of ${count} stacks`), ...explained];
}

/** Marks the chosen group and dump, and says that the rest of the page is only of those. */
function drawFilter() {
  for (const row of /** @type {NodeListOf<HTMLElement>} */ (document.querySelectorAll("tr[data-group]"))) {
    row.setAttribute("aria-current", String(row.dataset.group === state.group));
  }
  const parts = [];
  if (state.group) parts.push(`the group ${state.group}`);
  if (shownDump() >= 0) parts.push(`dump #${state.dump}, ${data.series?.points[shownDump()].name}`);
  const showAll = button(shownDump() >= 0 ? "Show all of the last dump" : "Show all", () =>
    navigate({ group: "", dump: "", zoom: "" }),
  );
  byId("filter").hidden = parts.length === 0;
  byId("filter").replaceChildren(`Below is only ${parts.join(" in ")}. `, showAll);
}
