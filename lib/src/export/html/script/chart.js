// A series of dumps as a stacked chart, with its legend and its table.

/** In pixels. `top`, `bottom` and `left` are the edges of the area that the bars are in, and `right` its margin. */
const CHART = { height: 246, top: 10, bottom: 205, left: 84, right: 12, narrowestLabel: 64 };
/** The heights of the grid's lines, as shares of the highest bar. */
const GRID_LINES = [0, 0.25, 0.5, 0.75, 1];
/** The share of a dump's width that is left blank on each side of its bar. */
const BAR_MARGIN = 0.1;
/** The opacity of the bar of a dump that has no view. */
const FAINT = 0.5;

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

/** The positions of the dumps that have a view. The last dump's is `null`. */
const dumpsWithViews = new Set(data.views.map(({ dump }) => dump));

/** Whether the bands are a policy's groups, and not sites. */
function hasPolicy() {
  return (findView() ?? firstView()).policy !== null;
}

/**
 * Shows the dump at `point`, and of it only `group` if that is one of a policy's.
 * @param {number} point
 */
function showDump(point, group = "") {
  navigate({ dump: String(point + 1), group: hasPolicy() ? group : "", thread: "", zoom: "" });
}

/**
 * A bar for each dump, with a band for each group.
 * @param {Chart} series
 * @param {number} width
 */
function stackedChart({ points, groups, total, peak, times }, width) {
  const { height, top, bottom, left } = CHART;
  const metric = data.metrics[shownMetric()];
  const chart = svgElement("svg", { class: "chart", width, height, role: "img", "aria-label": `${metric.name} in each dump` });
  const highest = total.values[peak] || 1;
  const step = (width - left - CHART.right) / points.length;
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
    const opacity = point === points.length - 1 || dumpsWithViews.has(point) ? 1 : FAINT;
    let sum = 0;
    groups.forEach(({ name, values }, group) => {
      if (values[point] <= 0) return;
      sum += values[point];
      const title = svgElement("title", {}, `${name} in ${dump.name}: ${valueText(values[point], metric)}`);
      const place = { ...bar, y: y(sum), height: y(sum - values[point]) - y(sum) };
      const band = svgElement("rect", { class: "band", ...place, fill: groupColour(group), opacity }, title);
      band.addEventListener("click", () => showDump(point, name));
      chart.append(band);
    });
    if (point % Math.ceil(CHART.narrowestLabel / step) === 0) {
      const place = { x: bar.x + bar.width / 2, y: bottom + 18, "text-anchor": "middle", "pointer-events": "none" };
      chart.append(svgElement("text", place, `#${point + 1}`), svgElement("text", { ...place, y: bottom + 34 }, times[point] ?? ""));
    }
  });
  return chart;
}

/** @param {Chart} series */
function seriesTable({ points, groups, total, figures, figureTexts, growth, times }) {
  const headings = points.map(({ name }, point) => {
    const heading = element("th", "", button(`#${point + 1}`, () => showDump(point)), element("span", "range", times[point] ?? ""));
    heading.title = name;
    return heading;
  });
  /** @type {(track: Track, row: number) => HTMLElement} */
  const rowOf = ({ name, values }, row) => {
    const texts = [withSign(magnitudeText(growth[row]), growth[row], true), ...values.map((value) => valueText(value))];
    const cells = texts.map((text) => cell(text));
    if (row === groups.length) return element("tr", "whole", nameCell(name), ...cells);
    return hasPolicy() ? groupRow(name, row, cells) : element("tr", "", nameCell(name, swatch(row), name), ...cells);
  };
  const figureRows = figures.map(({ name }, figure) =>
    element("tr", "", nameCell(`${name} (figure)`), cell(""), ...figureTexts[figure].map((text) => cell(text))),
  );
  return table([hasPolicy() ? "Group" : "Site", "Growth", ...headings], [...[...groups, total].map(rowOf), ...figureRows], (row) => row);
}

/**
 * The buttons that lead to the peak and, if no dump caught that, to the largest dump.
 * @param {Chart} series
 */
function peakButtons({ points, peak, metricOfPeak }) {
  if (peak < points.length - 1 && !dumpsWithViews.has(peak)) return [];
  if (metricOfPeak === null) return [button("Show the peak", () => showDump(peak))];
  const showPeak = () => {
    navigate({ metric: data.metrics[metricOfPeak].name, dump: "", group: "", thread: "", zoom: "" });
    focusGraph();
  };
  return [button("Show the peak", showPeak), button("Show the largest dump", () => showDump(peak))];
}

const fillSeries = whenChanged(
  () => [shownMetric(), document.body.clientWidth],
  () => {
    const [parent, series] = [byId("series"), data.charts[shownMetric()]];
    parent.hidden = !series;
    if (!series) return;
    const heading = element("h2", "", `${data.metrics[shownMetric()].name} over time`);
    const bar = element("div", "bar", heading, ...peakButtons(series));
    parent.replaceChildren(bar, ...series.conclusions.map((sentence) => element("p", "conclusion", `${sentence}.`)));
    const legend = series.groups.flatMap(({ name, values }, group) => (values.some(Boolean) ? [element("li", "", swatch(group), name)] : []));
    let hint = hasPolicy() ? "Click a band to see that group, or the number of a dump to see all of it." : "Click a bar to see that dump.";
    if (dumpsWithViews.size < series.points.length) hint += " The page leaves out the functions of the dumps whose bars are faint.";
    parent.append(stackedChart(series, bar.clientWidth), element("ul", "legend", ...legend), element("p", "hint", hint), seriesTable(series));
  },
);

function drawSeries() {
  fillSeries();
  const bars = [...document.querySelectorAll(".chart .dump")];
  const shown = bars[shownDump()] ?? bars.at(-1);
  for (const bar of bars) bar.setAttribute("aria-current", String(bar === shown));
}
