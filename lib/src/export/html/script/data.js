// The report's data, as `data.rs` writes it.

/**
 * @typedef {object} Data
 * @property {string} title
 * @property {string | null} program
 * @property {Metric[]} metrics
 * @property {number} metric The position of the metric that is shown first.
 * @property {boolean} isDifference
 * @property {string[]} warnings
 * @property {string[]} notes
 * @property {string[]} names The functions' names, then those of the functions that only earlier dumps have, then markers.
 * @property {number} firstMarker
 * @property {Record<number, string[]>} shorterNames
 * @property {Functions} functions
 * @property {Edges | null} edges Only a profile that counted calls has them.
 * @property {PackedStacks} stacks
 * @property {Site[]} sites
 * @property {{function: number, place: string, own: number[]}[]} lines
 * @property {Listing[]} listings
 * @property {Policy | null} [policy]
 * @property {Series | null} series
 * @property {PackedStacks[]} dumps
 * @property {Leaks | null} leaks
 */

/**
 * @typedef {object} Site
 * @property {string} name
 * @property {string | null} place
 * @property {number | null} host The function that it is in, or was inlined into.
 * @property {boolean} isInlined
 * @property {number[]} total
 * @property {number[]} old
 */

/** @typedef {{name: string, unit: string, total: number, old: number | null}} Metric */

/**
 * Costs have a column for each metric. `module`, `oldModule` and `file` are positions in `paths`.
 * @typedef {Record<"own" | "total" | "oldOwn", number[][]> & Record<"ownRange" | "totalRange" | "boxRange", Ranges>
 *   & Record<"noise" | "calls" | "module" | "oldModule" | "file", number[]> & {paths: string[]}} Functions
 */

/** @typedef {Record<"caller" | "callee" | "calls" | "untimed", number[]> & {cost: number[][], range: Ranges}} Edges */

/** @typedef {number[] | undefined} Bounds The least and the most of an estimate. A measured figure has none. */
/** @typedef {Record<number, Bounds>[]} Ranges For each metric, the bounds of each position. */

/** @typedef {Record<"shared" | "depth" | "frames", number[]> & Record<"values" | "old", number[][]>} PackedStacks */

/**
 * @typedef {object} Listing
 * @property {string} name
 * @property {string} file
 * @property {number[]} total
 * @property {{number: number, text: string, own: number[], total: number[]}[]} lines
 */

/**
 * @typedef {object} Policy
 * @property {{name: string, total: Record<string, number>, bounds?: {low: number, high: number}}[]} groups
 * @property {{name: string, value: number | null}[]} figures
 * @property {{rows: string[], columns: string[], values: number[][]}} [cross]
 * @property {{group: string, count: number, stacks: Explained[]}} [explain]
 */

/** @typedef {{total: Record<string, number>, rule: {line: number, text: string} | null, frames: string[]}} Explained */

/**
 * @typedef {object} Series
 * @property {{name: string, time: number | null}[]} points
 * @property {{name: string, values: number[]}[]} groups
 */

/** @type {Data} */
const data = JSON.parse(byId("data").textContent ?? "");
const functionCount = data.functions.module.length;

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
