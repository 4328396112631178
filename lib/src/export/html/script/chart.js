// A series of dumps as a stacked chart, with its legend and its table.

/** In pixels. `top`, `bottom` and `left` are the edges of the area that the bars are in. */
const CHART = { height: 230, top: 10, bottom: 205, left: 84, narrowestLabel: 40 };
/** The heights of the grid's lines, as shares of the highest bar. */
const GRID_LINES = [0, 0.25, 0.5, 0.75, 1];
/** The share of a dump's width that is left blank on each side of its bar. */
const BAR_MARGIN = 0.1;

/**
 * @param {string} tag
 * @param {Record<string, string | number>} attributes
 * @param {...(Node | string)} children
 */
function svgElement(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, String(value));
  made.append(...children);
  return made;
}

/**
 * Shows the dump at `point`, and of it only `group` if that is one of a policy's.
 * @param {number} point
 */
function showDump(point, group = "") {
  navigate({ dump: String(point + 1), group: data.policy ? group : "", zoom: "" });
}

/**
 * A bar for each dump, with a band for each group.
 * @param {Series} series
 * @param {number} width
 */
function stackedChart({ points, groups }, width) {
  const { height, top, bottom, left } = CHART;
  const metric = data.metrics[data.metric];
  const chart = svgElement("svg", { class: "chart", width, height, role: "img", "aria-label": `${metric.name} in each dump` });
  const sums = points.map((_, point) => groups.reduce((sum, { values }) => sum + Math.max(values[point], 0), 0));
  const highest = sums.reduce((one, other) => Math.max(one, other)) || 1;
  const step = (width - left) / points.length;
  /** @param {number} value */
  const y = (value) => bottom - ((bottom - top) * value) / highest;

  points.forEach(({ name }, point) => {
    const behind = svgElement("rect", { class: "dump", x: left + step * point, width: step, y: 0, height }, svgElement("title", {}, name));
    behind.addEventListener("click", () => showDump(point));
    chart.append(behind);
  });
  for (const value of GRID_LINES.map((share) => share * highest)) {
    chart.append(
      svgElement("line", { x1: left, x2: width, y1: y(value), y2: y(value) }),
      svgElement("text", { x: left - 6, y: y(value) + 4, "text-anchor": "end" }, valueText(value, metric)),
    );
  }
  points.forEach((dump, point) => {
    const bar = { x: left + step * (point + BAR_MARGIN), width: step * (1 - 2 * BAR_MARGIN) };
    let sum = 0;
    groups.forEach(({ name, values }, group) => {
      if (values[point] <= 0) return;
      sum += values[point];
      const title = svgElement("title", {}, `${name} in ${dump.name}: ${valueText(values[point], metric)}`);
      const place = { ...bar, y: y(sum), height: y(sum - values[point]) - y(sum) };
      const band = svgElement("rect", { class: "band", ...place, fill: groupColour(group) }, title);
      band.addEventListener("click", () => showDump(point, name));
      chart.append(band);
    });
    if (point % Math.ceil(CHART.narrowestLabel / step) === 0) {
      const place = { x: bar.x + bar.width / 2, y: bottom + 18, "text-anchor": "middle", "pointer-events": "none" };
      chart.append(svgElement("text", place, `#${point + 1}`));
    }
  });
  return chart;
}

/** @param {Series} series */
function seriesTable({ points, groups }) {
  const metric = data.metrics[data.metric];
  const headings = points.map(({ name }, point) => {
    const heading = element("th", "", button(`#${point + 1}`, () => showDump(point)));
    heading.title = name;
    return heading;
  });
  /** @type {(track: Series["groups"][number], group: number) => HTMLElement} */
  const rowOf = ({ name, values }, group) => {
    const growth = values[values.length - 1] - values[0];
    const cells = [withSign(magnitudeText(growth, metric), growth, true), ...values.map((value) => valueText(value, metric))];
    return groupRow(name, group, cells.map((text) => cell(text)));
  };
  return table([data.policy ? "Group" : "Site", "Growth", ...headings], groups, rowOf);
}

const fillSeries = whenChanged(
  () => document.body.clientWidth,
  () => {
    if (!data.series) return;
    const parent = byId("series");
    const heading = element("h2", "", `${data.metrics[data.metric].name} over time`);
    parent.hidden = false;
    parent.replaceChildren(heading);
    const legend = data.series.groups.flatMap(({ name, values }, group) =>
      values.some(Boolean) ? [element("li", "", swatch(group), name)] : [],
    );
    const hint = data.policy
      ? "Click a band to see that group, or the number of a dump to see all of it."
      : "Click a bar to see that dump.";
    parent.append(
      stackedChart(data.series, heading.clientWidth),
      element("ul", "legend", ...legend),
      element("p", "hint", data.dumps.length ? hint : ""),
      seriesTable(data.series),
    );
  },
);

function drawSeries() {
  fillSeries();
  const bars = [...document.querySelectorAll(".chart .dump")];
  const shown = bars[shownDump()] ?? bars.at(-1);
  for (const bar of bars) bar.setAttribute("aria-current", String(bar === shown));
}
