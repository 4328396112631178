// Numbers as text.

const [KIB, MIB, GIB] = [2 ** 10, 2 ** 20, 2 ** 30];
const NANOSECONDS_IN_SECOND = 1e9;
/** The times of a shorter run are in milliseconds. */
const LEAST_IN_SECONDS = 0.0099;
/** A metric that reaches this many bytes has all its sizes rounded. */
const LEAST_ROUNDED_TOTAL = 10 * MIB;

/** The metrics whose bytes are rounded, so that "6,831,674 B" never stands beside "11.2 MiB". */
const largeMetrics = new Set(
  data.metrics.filter(({ total, old }, metric) => {
    const totals = [total, old ?? 0, ...(data.charts[metric]?.total.values ?? [])];
    return totals.some((sum) => Math.abs(sum) >= LEAST_ROUNDED_TOTAL);
  }),
);

/**
 * A number that is not negative with so many decimals. An exact tie goes to the even digit, as in the
 * text. `Intl.NumberFormat` would not do: it takes 0.15, which is a little less as a double, for a tie.
 * @param {number} value
 * @param {number} decimals
 */
function withDecimals(value, decimals) {
  // A double is halfway between two decimals only if it is an odd multiple of this power of a half.
  const isTie = (value * 2 ** (decimals + 1)) % 2 === 1;
  const scale = 10 ** decimals;
  return (isTie ? (2 * Math.round((value * scale) / 2)) / scale : value).toFixed(decimals);
}

/**
 * A number with no unit and no sign.
 * @param {number} value
 */
function countText(value) {
  const absolute = Math.abs(value);
  const hasFraction = absolute < 1000 && Math.abs(absolute - Math.round(absolute)) >= 0.005;
  return hasFraction ? withDecimals(absolute, 2) : wholeNumbers.format(absolute);
}

/**
 * The size of a value, without its sign.
 * @param {number} value
 */
function magnitudeText(value, metric = data.metrics[shownMetric()]) {
  const absolute = Math.abs(value);
  const { unit } = metric;
  if (unit === "seconds" || unit === "nanoseconds") {
    const perSecond = unit === "seconds" ? 1 : NANOSECONDS_IN_SECOND;
    const whole = Math.max(metric.total, metric.old ?? 0) / perSecond;
    const seconds = absolute / perSecond;
    return whole > 0 && whole < LEAST_IN_SECONDS ? `${withDecimals(1000 * seconds, 3)} ms` : `${withDecimals(seconds, 3)} s`;
  }
  if (unit !== "bytes") return countText(value);
  if (!largeMetrics.has(metric) || absolute < KIB) return `${wholeNumbers.format(absolute)} B`;
  if (absolute < MIB) return `${withDecimals(absolute / KIB, 1)} KiB`;
  if (absolute < 10 * GIB) return `${withDecimals(absolute / MIB, 1)} MiB`;
  return `${withDecimals(absolute / GIB, 1)} GiB`;
}

/**
 * Puts the sign of `value` before `text`, unless that has been rounded to zero.
 * @param {string} text
 * @param {number} value
 * @param {boolean} isChange Whether growth has a sign too.
 */
function withSign(text, value, isChange) {
  if (!/[1-9]/.test(text)) return text;
  if (value < 0) return `-${text}`;
  return isChange ? `+${text}` : text;
}

/**
 * A value of one profile.
 * @param {number} value
 */
function valueText(value, metric = data.metrics[shownMetric()]) {
  return withSign(magnitudeText(value, metric), value, false);
}

/**
 * A value of the report, which in a comparison is a change.
 * @param {number} value
 */
function costText(value, metric = data.metrics[shownMetric()]) {
  return withSign(magnitudeText(value, metric), value, data.isDifference);
}

/**
 * @param {number} value
 * @param {number} whole
 */
function percentText(value, whole, isChange = data.isDifference) {
  return whole > 0 ? withSign(`${withDecimals(Math.abs((100 * value) / whole), 1)}%`, value, isChange) : "";
}

/** @param {number} calls */
function callsText(calls) {
  return calls ? withSign(wholeNumbers.format(Math.abs(calls)), calls, data.isDifference) : "";
}

/** What stands before a figure that was not measured, and before a change that may be chance. */
const UNCERTAIN = "~";

/**
 * A figure's value, marked if it is uncertain.
 * @param {Figure} figure
 */
function markedText({ value, bounds, isChance, isEstimate }, metric = data.metrics[shownMetric()]) {
  return (bounds || isChance || isEstimate ? UNCERTAIN : "") + costText(value, metric);
}

/**
 * The range of an estimate, or nothing.
 * @param {Figure} figure
 */
function rangeText({ bounds }) {
  return bounds ? `${costText(bounds[0])} to ${costText(bounds[1])}` : "";
}

/**
 * A figure's value, marked if it is uncertain, and followed by its range if it has one.
 * @param {Figure} figure
 */
function figureText(figure) {
  return markedText(figure) + (figure.bounds ? ` (${rangeText(figure)})` : "");
}
