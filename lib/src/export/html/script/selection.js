// The stacks of the chosen dump, group and metric, and what they add up to.

/**
 * @typedef {object} SelectedStacks
 * @property {Int32Array} frames Those of all stacks in turn, each outermost first.
 * @property {Int32Array} starts Where each stack's frames start, and where the last one's end.
 * @property {number[]} stacks The stacks that are selected.
 * @property {number[]} values The value of each stack.
 * @property {number[]} old The same in the baseline. It is empty if there is none.
 * @property {number} whole What shares are shares of.
 * @property {boolean} isPart Whether this is another dump, or only one group.
 */

/**
 * A value for each position in `data.names`. In a comparison, `own` and `total` are changes.
 * @typedef {Record<"own" | "total" | "oldOwn", ArrayLike<number>> & {listed: number[]}} Figures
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
  const [values, old] = [packedStacks().values[column], packedStacks().old[column] ?? []];
  // A stack's outermost frame is a marker with the name of its group.
  const marker = data.names.indexOf(`[${state.group}]`);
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
 * Whether a name is a function's. The others are markers, or functions that only earlier dumps have.
 * @param {number} name
 */
function isFunction(name) {
  return name < functionCount || !/^[[(<]/.test(data.names[name]);
}

/**
 * Whether a name is that of the marker above the members of a cycle.
 * @param {number} name
 */
function isCycle(name) {
  return /^<cycle \d+>$/.test(data.names[name] ?? "");
}

/** @type {() => Figures} */
const figures = whenChanged(selectionKey, () => {
  if (selection().isPart) return figuresOfStacks();
  const [{ own, total, oldOwn }, metric] = [data.functions, shownMetric()];
  return { own: own[metric], total: total[metric], oldOwn: oldOwn[metric] ?? [], listed: [...own[metric].keys()] };
});

/** @returns {Figures} */
function figuresOfStacks() {
  const { frames, starts, stacks, values, old } = selection();
  const [own, total, oldOwn] = [0, 1, 2].map(() => new Float64Array(data.names.length));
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

/** @typedef {{name: number, cost: number | null, calls: number}} Neighbour */

/** The counted calls, if the profile has them and all of it is shown. */
function countedEdges() {
  return selection().isPart ? null : data.edges;
}

/** For callers and then for callees: the positions of each function's edges to them. */
const edgesByEnd = whenChanged(
  () => 0,
  () =>
    [data.edges?.callee ?? [], data.edges?.caller ?? []].map((ends) => {
      /** @type {number[][]} */
      const edges = [];
      ends.forEach((name, edge) => (edges[name] ??= []).push(edge));
      return edges;
    }),
);

const untimedEdges = new Set(data.edges?.untimed);

/**
 * The callers or the callees of a function, the costliest first.
 * @param {number} name
 * @param {-1 | 1} direction Toward callers, or toward callees.
 * @returns {Neighbour[]}
 */
function neighboursOf(name, direction) {
  const edges = countedEdges();
  const found = edges ? neighboursByEdges(edges, name, direction) : neighboursInStacks(name, direction);
  return found.sort((one, other) => Math.abs(other.cost ?? 0) - Math.abs(one.cost ?? 0) || other.calls - one.calls);
}

/**
 * @param {Edges} edges
 * @param {number} name
 * @param {-1 | 1} direction
 */
function neighboursByEdges(edges, name, direction) {
  const [ends, costs] = [direction < 0 ? edges.caller : edges.callee, edges.cost[shownMetric()]];
  return (edgesByEnd()[direction < 0 ? 0 : 1][name] ?? []).map((edge) => ({
    name: ends[edge],
    cost: untimedEdges.has(edge) ? null : costs[edge],
    calls: edges.calls[edge],
  }));
}

/**
 * @param {number} name
 * @param {-1 | 1} direction
 */
function neighboursInStacks(name, direction) {
  const { frames, starts, stacks, values, old } = selection();
  /** @type {Map<number, {cost: number, lastStack: number}>} */
  const sums = new Map();
  for (const stack of stacks) {
    for (let frame = starts[stack]; frame < starts[stack + 1]; frame++) {
      const next = frame + direction;
      if (frames[frame] !== name || next < starts[stack] || next >= starts[stack + 1]) continue;
      const sum = sums.get(frames[next]) ?? { cost: 0, lastStack: -1 };
      if (sum.lastStack !== stack) sum.cost += values[stack] - (old[stack] ?? 0);
      sum.lastStack = stack;
      sums.set(frames[next], sum);
    }
  }
  return [...sums].filter(([other]) => isFunction(other)).map(([other, { cost }]) => ({ name: other, cost, calls: 0 }));
}
