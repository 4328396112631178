// The view of the chosen dump, group or thread, and its figures in the chosen metric.

/**
 * @typedef {object} Figure
 * @property {number} value In a comparison, this is the change.
 * @property {number} [old]
 * @property {number} [new]
 * @property {boolean} [isChance]
 * @property {Bounds} [bounds]
 * @property {boolean} [isEstimate] Whether it is an estimate whose bounds are unknown.
 */

/** @type {View[]} */
const parsedViews = [];

/**
 * The view of the shown dump and of only this group or thread, unless the page had no room for it.
 * @returns {View | undefined}
 */
function findView(group = "", thread = "") {
  const dump = shownDump();
  const number = data.views.findIndex((it) => (it.dump ?? -1) === dump && (it.group ?? "") === group && (it.thread ?? "") === thread);
  return number < 0 ? undefined : (parsedViews[number] ??= jsonIn(`view-${number}`));
}

const viewKey = () => [shownDump(), state.group, state.thread];
const selectionKey = () => [...viewKey(), shownMetric()];
const chosenView = whenChanged(viewKey, () => findView(state.group, state.thread));

/** @returns {View} The view of the whole report. */
function firstView() {
  return (parsedViews[0] ??= jsonIn("view-0"));
}

/** The chosen view or, if the page lacks that and so shows none, the first. */
function view() {
  return chosenView() ?? firstView();
}

/**
 * The figure of one row.
 * @param {Costs} costs
 * @param {number} row
 * @returns {Figure}
 */
function figureOf(costs, row, metric = shownMetric()) {
  return {
    value: costs.value[metric][row] ?? 0,
    old: costs.old[metric][row],
    new: costs.new[metric][row],
    isChance: costs.isChance[metric][row] === 1,
    bounds: costs.range[metric][row],
  };
}

/** The value that counts as 100% in a view: its total or, in a comparison, the baseline's. */
function wholeOf({ total } = view()) {
  const { old, value } = figureOf(total, 0);
  return old ?? value;
}

/** For each name, its row among the functions of the view, or -1. */
const functionRows = whenChanged(viewKey, () => {
  const rows = new Int32Array(data.names.length).fill(-1);
  view().functions.name.forEach((name, row) => (rows[name] = row));
  return rows;
});

/**
 * The self cost or the total of a function.
 * @param {"self" | "total"} kind
 * @param {number} name
 */
function costOf(kind, name) {
  return figureOf(view().functions[kind], functionRows()[name]);
}

/**
 * Whether the function in `row` is, or was in the baseline, in the chosen module.
 * @param {number} row
 */
function isInChosenModule(row, { module, oldModule } = view().functions) {
  return data.texts[module[row]] === state.module || data.texts[oldModule[row]] === state.module;
}

const markers = new Set(data.markers);

/**
 * Whether a name is a function's, and not a marker.
 * @param {number} name
 */
function isFunction(name) {
  return name >= 0 && !markers.has(name);
}
