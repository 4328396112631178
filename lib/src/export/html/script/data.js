// The report's data, as `data.rs` and `views.rs` write it. The library has worked out every figure of a
// table, a headline or the details. The script adds up only the widths of the graph's boxes.

/**
 * @typedef {object} Data
 * @property {string} title
 * @property {string | null} program
 * @property {Metric[]} metrics
 * @property {number} metric The position of the metric that is shown first.
 * @property {string} sort
 * @property {boolean} isDifference
 * @property {string[]} filters
 * @property {Gate | null} gate
 * @property {string[]} notes
 * @property {string[]} names The names of frames.
 * @property {number[]} markers The positions of the names that stand for no function.
 * @property {Record<number, string[]>} shorterNames
 * @property {string[]} texts Modules, files, places and warnings.
 * @property {{dump: number | null, group: string | null, thread: string | null}[]} views
 * @property {Listing[]} listings
 * @property {(Chart | null)[]} charts
 * @property {Leaks | null} leaks
 */

/** @typedef {{result: "passed" | "failed" | "undecided", reason: string}} Gate */
/** @typedef {{name: string, unit: string, total: number, old: number | null}} Metric */

/**
 * @typedef {object} Tables
 * @property {Costs} total It has one row.
 * @property {(string | null)[]} headlines
 * @property {number[][]} warnings For each metric, positions in `texts`.
 * @property {Functions} functions
 * @property {Edges} edges
 * @property {PackedStacks} stacks
 * @property {Policy | null} policy
 * @property {string[]} figures
 * @property {number[]} threadCounts
 * @property {number[][][] | null} cross
 */
/** @typedef {Tables & Record<"sites" | "lines" | "modules" | "threads" | "groups", Places>} View */

/** @typedef {number[] | undefined} Bounds The least and the most of an estimate. A measured figure has none. */
/** @typedef {Record<number, Bounds>[]} Ranges For each metric, the bounds of each row. */
/** @typedef {Record<"value" | "old" | "new" | "isChance", number[][]> & {range: Ranges}} Costs A column for each metric. */
/** @typedef {{text: number[], function: (number | null)[], cost: Costs, cut: number}} Places */

/**
 * @typedef {Record<"self" | "total", Costs> & {boxRange: Ranges}
 *   & Record<"name" | "calls" | "estimatedCalls" | "module" | "oldModule" | "file", number[]>} Functions
 */

/**
 * @typedef {Record<"caller" | "callee" | "calls" | "untimed", number[]> & {total: Costs}
 *   & Record<"cutCallers" | "cutCallees", Record<number, number>>} Edges
 */

/**
 * @typedef {Record<"shared" | "depth" | "frames" | "inCutMiddles", number[]> & Record<"firstOuterEnd" | "firstInnerEnd", number>
 *   & {columns: number[][], isEstimated: boolean}} PackedStacks
 */

/**
 * @typedef {object} Listing
 * @property {string} name
 * @property {string} file
 * @property {number[]} functions
 * @property {number[]} own
 * @property {Costs} total It has one row.
 * @property {number | null} calls
 * @property {{number: number, text: string, own: number[], total: number[], calls: number | null}[]} lines
 */

/**
 * @typedef {object} Policy
 * @property {{rows: string[], columns: string[]}} [cross]
 * @property {{group: string, count: number, stacks: Explained[]}} [explain]
 */

/** @typedef {{total: Record<string, number>, rule: {line: number, text: string} | null, frames: string[], label: string | null}} Explained */

/** @typedef {{name: string, values: number[]}} Track */

/**
 * @typedef {object} Chart
 * @property {{name: string}[]} points
 * @property {Track[]} groups
 * @property {{name: string}[]} figures
 * @property {string[][]} figureTexts
 * @property {Track} total
 * @property {number[]} growth That of each group, and then that of the total.
 * @property {number} peak
 * @property {number | null} metricOfPeak The metric that has the peak, if no dump caught that.
 * @property {(string | null)[]} times
 * @property {string[]} conclusions
 */

/** @type {Data} */
const data = jsonIn("data");

/**
 * Memoizes `compute`: it runs again only when `key` returns something else than the last time.
 * @template Result
 * @param {() => unknown} key
 * @param {() => Result} compute
 * @returns {() => Result}
 */
function whenChanged(key, compute) {
  /** @type {{key: string, result: Result} | undefined} */
  let last;
  return () => {
    const now = JSON.stringify(key());
    if (last?.key !== now) last = { key: now, result: compute() };
    return last.result;
  };
}
