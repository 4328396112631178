// Numbers as text, as the terminal shows them.

const wholeNumbers = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });

/**
 * The size of a value, without its sign.
 * @param {number} value
 */
function size(value, unit = data.metrics[shownMetric()].unit) {
  const absolute = Math.abs(value);
  if (unit === "seconds") return `${absolute.toFixed(3)} s`;
  if (unit === "nanoseconds") return `${(absolute / 1e9).toFixed(3)} s`;
  if (unit !== "bytes") {
    return absolute < 1000 ? String(Number(absolute.toFixed(2))) : wholeNumbers.format(absolute);
  }
  if (absolute >= 10 * 2 ** 30) return `${(absolute / 2 ** 30).toFixed(1)} GiB`;
  if (absolute >= 10 * 2 ** 20) return `${(absolute / 2 ** 20).toFixed(1)} MiB`;
  return `${wholeNumbers.format(absolute)} B`;
}

/**
 * Puts the sign of `value` before `text`, unless that has been rounded to zero.
 * @param {string} text
 * @param {number} value
 * @param {boolean} isChange Whether growth has a sign too.
 */
function signed(text, value, isChange) {
  if (!/[1-9]/.test(text)) return text;
  if (value < 0) return `-${text}`;
  return isChange ? `+${text}` : text;
}

/**
 * A value of one profile.
 * @param {number} value
 */
function plain(value, unit = data.metrics[shownMetric()].unit) {
  return signed(size(value, unit), value, false);
}

/**
 * A value of the report, which in a comparison is a change.
 * @param {number} value
 */
function amount(value, unit = data.metrics[shownMetric()].unit) {
  return signed(size(value, unit), value, data.isDifference);
}

/**
 * @param {number} value
 * @param {number} whole
 */
function percentage(value, whole, isChange = data.isDifference) {
  return whole > 0 ? signed(`${Math.abs((100 * value) / whole).toFixed(1)}%`, value, isChange) : "";
}

/** @param {number} calls */
function callCount(calls) {
  return calls ? signed(wholeNumbers.format(Math.abs(calls)), calls, data.isDifference) : "";
}
