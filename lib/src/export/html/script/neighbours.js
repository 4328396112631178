// The callers and the callees of a function, from counted calls or from the stacks.

/** @typedef {{name: number, cost: number | null, calls: number, bounds?: Bounds}} Neighbour */

/** The counted calls, if the profile has them and all of it is shown. */
function countedEdges() {
  return selection().isPart ? null : data.edges;
}

// These are indexed once, when they are first needed.
const edgesByCallee = whenChanged(() => null, () => edgesByEnd(data.edges?.callee ?? []));
const edgesByCaller = whenChanged(() => null, () => edgesByEnd(data.edges?.caller ?? []));

/**
 * For each function, the positions of the edges that have it at one end.
 * @param {number[]} ends The function at that end of each edge.
 */
function edgesByEnd(ends) {
  /** @type {number[][]} */
  const edges = [];
  ends.forEach((name, edge) => (edges[name] ??= []).push(edge));
  return edges;
}

const untimedEdges = new Set(data.edges?.untimed);

/**
 * The callers or the callees of a function, the costliest first.
 * @param {number} name
 * @param {Direction} direction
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
 * @param {Direction} direction
 */
function neighboursByEdges(edges, name, direction) {
  const byNearEnd = direction === CALLERS ? edgesByCallee() : edgesByCaller();
  const farEnds = direction === CALLERS ? edges.caller : edges.callee;
  const costs = edges.cost[shownMetric()];
  return (byNearEnd[name] ?? []).map((edge) => ({
    name: farEnds[edge],
    cost: untimedEdges.has(edge) ? null : costs[edge],
    calls: edges.calls[edge],
    bounds: edges.range[shownMetric()][edge],
  }));
}

/**
 * @param {number} name
 * @param {Direction} direction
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
