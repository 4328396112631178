// The stacks of the chosen dump, group and metric, and what they add up to.

/**
 * The step from a frame to the next in `frames`.
 * @typedef {typeof CALLERS | typeof CALLEES} Direction
 */
const CALLERS = -1;
const CALLEES = 1;

/**
 * @typedef {object} SelectedStacks
 * @property {Int32Array} frames The frames of all stacks in turn, each outermost first.
 * @property {Int32Array} starts Where each stack's frames start, and where the last one's end.
 * @property {number[]} stacks The stacks that are selected.
 * @property {number[]} values The value of each stack.
 * @property {number[]} old The same in the baseline. It is empty if there is none.
 * @property {number} whole The value that counts as 100%.
 * @property {boolean} isPart Whether this is an earlier dump, or only one group.
 */

/**
 * A value for each position in `data.names`. In a comparison, `own` and `total` are changes.
 * @typedef {Record<"own" | "total" | "oldOwn", ArrayLike<number>> & {listed: number[]}} FunctionCosts
 */

const packedStacks = () => data.dumps[shownDump()] ?? data.stacks;
const selectionKey = () => [shownDump(), shownMetric(), state.group];

const unpackedStacks = whenChanged(shownDump, () => {
  const { shared, depth, frames: differing } = packedStacks();
  const starts = new Int32Array(depth.length + 1);
  depth.forEach((count, stack) => (starts[stack + 1] = starts[stack] + count));
  const frames = new Int32Array(starts[depth.length]);
  let next = 0;
  for (let stack = 0; stack < depth.length; stack++) {
    for (let level = 0; level < depth[stack]; level++) {
      frames[starts[stack] + level] = level < shared[stack] ? frames[starts[stack - 1] + level] : differing[next++];
    }
  }
  return { frames, starts };
});

/** @type {() => SelectedStacks} */
const selection = whenChanged(selectionKey, () => {
  const { frames, starts } = unpackedStacks();
  const isEarlier = shownDump() >= 0;
  const column = isEarlier ? 0 : shownMetric();
  const values = packedStacks().values[column];
  const old = packedStacks().old[column] ?? [];
  // A stack's outermost frame is a marker with the name of its group. A function may have the same
  // name, as `[unknown]` does, but markers come last.
  const marker = data.names.lastIndexOf(`[${state.group}]`);
  const stacks = [];
  for (let stack = 0; stack < values.length; stack++) {
    const isInGroup = state.group === "" || frames[starts[stack]] === marker;
    if (isInGroup && (values[stack] || old[stack])) stacks.push(stack);
  }
  const metric = data.metrics[shownMetric()];
  const whole = isEarlier ? values.reduce((sum, value) => sum + value, 0) : (metric.old ?? metric.total);
  return { frames, starts, stacks, values, old, whole, isPart: isEarlier || state.group !== "" };
});

/**
 * Whether a name is a function's, and not a marker.
 * @param {number} name
 */
function isFunction(name) {
  return name < data.firstMarker;
}

/**
 * Whether a name is that of the marker above the members of a cycle.
 * @param {number} name
 */
function isCycle(name) {
  return /^<cycle \d+>$/.test(data.names[name] ?? "");
}

/** @type {() => FunctionCosts} */
const functionCosts = whenChanged(selectionKey, () => {
  if (selection().isPart) return functionCostsOfStacks();
  const { own, total, oldOwn } = data.functions;
  const metric = shownMetric();
  return { own: own[metric], total: total[metric], oldOwn: oldOwn[metric] ?? [], listed: [...own[metric].keys()] };
});

/** @returns {FunctionCosts} */
function functionCostsOfStacks() {
  const { frames, starts, stacks, values, old } = selection();
  const own = new Float64Array(data.names.length);
  const total = new Float64Array(data.names.length);
  const oldOwn = new Float64Array(data.names.length);
  // A recursive function is in a stack many times, and counts once.
  const lastStack = new Int32Array(data.names.length).fill(-1);
  for (const stack of stacks) {
    const change = values[stack] - (old[stack] ?? 0);
    const innermost = frames[starts[stack + 1] - 1];
    own[innermost] += change;
    oldOwn[innermost] += old[stack] ?? 0;
    for (let frame = starts[stack]; frame < starts[stack + 1]; frame++) {
      if (lastStack[frames[frame]] !== stack) total[frames[frame]] += change;
      lastStack[frames[frame]] = stack;
    }
  }
  const listed = [...data.names.keys()].filter((name) => lastStack[name] >= 0 && isFunction(name));
  return { own, total, oldOwn, listed };
}

/**
 * The bounds of a figure of a function, if that is an estimate.
 * @param {"ownRange" | "totalRange" | "boxRange"} kind
 * @param {number} name
 */
function boundsOf(kind, name) {
  // The functions of one group have only a part of their totals.
  return data.functions[kind === "totalRange" && selection().isPart ? "boxRange" : kind][shownMetric()][name];
}
