// A policy's groups: their totals, a series as a stacked chart, a cross table and an explanation.

/** @param {number} group */
function groupColour(group) {
  // The golden angle keeps neighbours apart.
  return `hsl(${(215 + 137.5 * group) % 360} 58% ${group % 2 ? 60 : 50}%)`;
}

/**
 * @param {string} name
 * @param {number} group
 */
function groupCell(name, group) {
  const swatch = element("span", "swatch");
  swatch.style.background = groupColour(group);
  const cell = element("td", "name", swatch, name);
  cell.title = name;
  return cell;
}

/**
 * A table with a row for each group.
 * @param {string[]} headings
 * @param {[string, HTMLElement[]][]} rows
 */
function groupTable(headings, rows) {
  const made = rows.map(([name, cells], group) => element("tr", "", groupCell(name, group), ...cells));
  return element("div", "scroll", table(["Group", ...headings], made));
}

/**
 * @param {number[]} values
 * @param {(value: number) => string} format
 */
function cells(values, format) {
  return values.map((value) => element("td", "", format(value)));
}

/** @param {Series} series */
function drawSeries(series) {
  const section = byId("policy");
  section.hidden = false;
  const headings = series.points.map((_, point) => `#${point + 1}`);
  const rows = series.groups.map(({ name, values }) => named(name, cells(values, plain)));
  const key = series.points.map(({ name }, point) => `#${point + 1} ${name}`).join(" · ");
  section.append(stackedChart(series), element("p", "hint", key), groupTable(headings, rows));
}

/** @param {Policy} policy */
function drawPolicy({ groups, figures, cross, explain }) {
  const section = byId("policy");
  section.hidden = false;
  const totals = groups.map(({ name, total }) => named(name, amountCells(total[data.metric])));
  section.append(groupTable([data.metric, ""], totals));
  if (cross) {
    const rows = cross.rows.map((name, row) => named(name, cells(cross.values[row], amount)));
    section.append(groupTable(cross.columns, rows));
  }
  const known = figures.map(({ name, value }) => `${name} ${value === null ? "absent" : plain(value, "")}`);
  if (known.length) section.append(element("p", "hint scroll", `Figures: ${known.join(" · ")}`));
  if (!explain) return;
  section.append(element("h3", "", `${explain.group}: ${explain.stacks.length} of ${explain.count} stacks`));
  for (const { total, rule, frames } of explain.stacks) {
    const cause = rule ? `line ${rule.line}: ${rule.text}` : "no rule";
    const stack = element("ul", "stack", ...frames.slice(0, 40).map((frame) => element("li", "", frame)));
    section.append(element("p", "", `${amount(total[data.metric])}, by ${cause}`), stack);
  }
}

/**
 * @param {string} name
 * @param {HTMLElement[]} cells
 * @returns {[string, HTMLElement[]]}
 */
function named(name, cells) {
  return [name, cells];
}

/**
 * @param {string} tag
 * @param {Record<string, string | number>} attributes
 * @param {...(Node | string)} children
 */
function shape(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, String(value));
  made.append(...children);
  return made;
}

/**
 * A bar for each dump, with a band for each group.
 * @param {Series} series
 */
function stackedChart({ points, groups }) {
  const [left, right, top, bottom] = [100, 1000, 10, 230];
  const label = `${data.metric} by group, for each dump`;
  const chart = shape("svg", { class: "chart", viewBox: "0 0 1000 255", role: "img", "aria-label": label });
  const sums = points.map((_, point) => groups.reduce((sum, at) => sum + Math.max(at.values[point], 0), 0));
  const highest = sums.reduce((one, other) => Math.max(one, other)) || 1;
  /** @param {number} value */
  const y = (value) => bottom - ((bottom - top) * value) / highest;
  for (const value of [0, 0.25, 0.5, 0.75, 1].map((share) => share * highest)) {
    chart.append(
      shape("line", { x1: left, x2: right, y1: y(value), y2: y(value) }),
      shape("text", { x: left - 8, y: y(value) + 4, "text-anchor": "end" }, plain(value)),
    );
  }
  const step = (right - left) / points.length;
  points.forEach((dump, point) => {
    let sum = 0;
    const [x, width] = [left + step * (point + 0.1), step * 0.8];
    groups.forEach(({ name, values }, group) => {
      if (values[point] <= 0) return;
      const height = y(sum) - y((sum += values[point]));
      const title = shape("title", {}, `${name} in ${dump.name}: ${plain(values[point])}`);
      chart.append(shape("rect", { x, width, y: y(sum), height, fill: groupColour(group) }, title));
    });
    if (point % Math.ceil(points.length / 20) === 0) {
      const place = { x: x + width / 2, y: bottom + 18, "text-anchor": "middle" };
      chart.append(shape("text", place, `#${point + 1}`, shape("title", {}, dump.name)));
    }
  });
  return chart;
}
