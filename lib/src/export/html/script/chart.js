// A series of dumps as a stacked chart, with its legend and its table.

const CHART = { height: 230, top: 10, bottom: 205, left: 84, narrowestLabel: 40 };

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
  const [{ height, top, bottom, left }, metric] = [CHART, data.metrics[data.metric]];
  const chart = shape("svg", { class: "chart", width, height, role: "img", "aria-label": `${metric.name} in each dump` });
  const sums = points.map((_, point) => groups.reduce((sum, { values }) => sum + Math.max(values[point], 0), 0));
  const highest = sums.reduce((one, other) => Math.max(one, other)) || 1;
  const step = (width - left) / points.length;
  /** @param {number} value */
  const y = (value) => bottom - ((bottom - top) * value) / highest;

  points.forEach(({ name }, point) => {
    const behind = shape("rect", { class: "dump", x: left + step * point, width: step, y: 0, height }, shape("title", {}, name));
    behind.addEventListener("click", () => showDump(point));
    chart.append(behind);
  });
  for (const value of [0, 0.25, 0.5, 0.75, 1].map((share) => share * highest)) {
    chart.append(
      shape("line", { x1: left, x2: width, y1: y(value), y2: y(value) }),
      shape("text", { x: left - 6, y: y(value) + 4, "text-anchor": "end" }, plain(value, metric)),
    );
  }
  points.forEach((dump, point) => {
    const bar = { x: left + step * (point + 0.1), width: step * 0.8 };
    let sum = 0;
    groups.forEach(({ name, values }, group) => {
      if (values[point] <= 0) return;
      sum += values[point];
      const title = shape("title", {}, `${name} in ${dump.name}: ${plain(values[point], metric)}`);
      const place = { ...bar, y: y(sum), height: y(sum - values[point]) - y(sum) };
      const band = shape("rect", { class: "band", ...place, fill: groupColour(group) }, title);
      band.addEventListener("click", () => showDump(point, name));
      chart.append(band);
    });
    if (point % Math.ceil(CHART.narrowestLabel / step) === 0) {
      const place = { x: bar.x + bar.width / 2, y: bottom + 18, "text-anchor": "middle", "pointer-events": "none" };
      chart.append(shape("text", place, `#${point + 1}`));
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
    const cells = [signed(size(growth, metric), growth, true), ...values.map((value) => plain(value, metric))];
    return groupRow(name, group, cells.map((text) => cell(text)));
  };
  return table([data.policy ? "Group" : "Site", "Growth", ...headings], groups, rowOf);
}

const fillSeries = whenChanged(
  () => document.body.clientWidth,
  () => {
    if (!data.series) return;
    const [parent, { groups }] = [byId("series"), data.series];
    const heading = element("h2", "", `${data.metrics[data.metric].name} over time`);
    parent.hidden = false;
    parent.replaceChildren(heading);
    const legend = groups.flatMap(({ name, values }, group) =>
      values.some(Boolean) ? [element("li", "", swatch(group), name)] : [],
    );
    const hint = `Click ${data.policy ? "a band to see that group, or the number of a dump to see all of it" : "a bar to see that dump"}.`;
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
