// The trees that flame graphs draw. A flame's children are worked out only once they are needed.

/** A flame that is not one frame has one of these in place of a name. */
const ROOT = -1;
const BUNDLE = -2;
/** How far from the chosen function its counted calls are followed. */
const MOST_EDGE_STEPS = 40;

/**
 * @typedef {object} Flame
 * @property {number} name A position in `data.names`, or `ROOT` or `BUNDLE`.
 * @property {number} weight Its width. In a comparison, each stack is as wide as the larger of its sides.
 * @property {number} value
 * @property {number} old
 * @property {() => Flame[]} expand Makes its children.
 * @property {Flame[]} [children] Its children, the widest first, once they are made.
 * @property {Bounds} [bounds] Those of its value or, in a comparison, of its change.
 * @property {string} [label] The text of a root.
 * @property {string} [step] How a URL names a bundle.
 */

/** @param {Flame} flame */
function childrenOf(flame) {
  flame.children ??= flame.expand().sort((one, other) => other.weight - one.weight || one.name - other.name);
  return flame.children;
}

/**
 * Gives each of `children` its bounds, where stacks are estimated. The only caller of a function has
 * all of its box, and one of several may have any part.
 * @param {Flame} parent
 * @param {Flame[]} children
 * @param {Direction} direction
 */
function withBounds(parent, children, direction) {
  if (!data.edges) return children;
  const sides = data.isDifference ? [-parent.old, parent.value] : [0, parent.value];
  const part = sides.map((end, side) => [Math.min, Math.max][side](end, parent.bounds?.[side] ?? 0));
  for (const child of children) {
    if (direction === CALLEES && isFunction(child.name)) child.bounds = boundsOf("boxRange", child.name);
    else if (direction === CALLEES) child.bounds = parent.name === ROOT ? undefined : part;
    else if (parent.name === ROOT) child.bounds = boundsOf("ownRange", child.name);
    else child.bounds = child.weight >= parent.weight * (1 - 1e-6) ? parent.bounds : part;
  }
  return children;
}

/**
 * A flame of some stacks.
 * @param {number} name
 * @param {number[]} cursors Pairs of a stack and the position of this flame's frame in `frames`.
 * @param {Direction} direction Whether its children are its callers or its callees.
 * @returns {Flame}
 */
function stackFlame(name, cursors, direction) {
  const { frames, starts, values, old: olds } = selection();
  let weight = 0;
  let value = 0;
  let old = 0;
  for (let pair = 0; pair < cursors.length; pair += 2) {
    const stack = cursors[pair];
    weight += Math.max(values[stack], olds[stack] ?? 0, 0);
    value += values[stack];
    old += olds[stack] ?? 0;
  }
  const expand = () => {
    /** @type {Map<number, number[]>} */
    const byName = new Map();
    for (let pair = 0; pair < cursors.length; pair += 2) {
      const stack = cursors[pair];
      const frame = cursors[pair + 1] + direction;
      if (frame < starts[stack] || frame >= starts[stack + 1]) continue;
      const known = byName.get(frames[frame]);
      if (known) known.push(stack, frame);
      else byName.set(frames[frame], [stack, frame]);
    }
    const children = [...byName].map(([child, pairs]) => stackFlame(child, pairs, direction));
    return withBounds(flame, children.filter((child) => child.weight > 0), direction);
  };
  /** @type {Flame} */
  const flame = { name, weight, value, old, expand };
  return flame;
}

/**
 * The tree of all stacks: from the outermost callers in, or from the innermost functions out.
 * @param {Direction} direction
 */
function wholeTree(direction) {
  const { starts, stacks } = selection();
  const cursors = [];
  // The root has no frame, so it stands just outside each stack.
  for (const stack of stacks) cursors.push(stack, direction === CALLEES ? starts[stack] - 1 : starts[stack + 1]);
  return { ...stackFlame(ROOT, cursors, direction), label: "all" };
}

/**
 * The tree of the callers or the callees of some functions.
 * @param {number[]} names
 * @param {Direction} direction
 * @returns {Flame}
 */
function treeAround(names, direction) {
  if (names.length === 1 && names[0] < functionCount && countedEdges() && !data.isDifference) {
    const flame = edgeFlame(names[0], functionCosts().total[names[0]], direction, MOST_EDGE_STEPS);
    return Object.assign(flame, { bounds: boundsOf("totalRange", names[0]) });
  }
  return Object.assign(stacksAround(names, direction), { bounds: names.length === 1 ? boundsOf("totalRange", names[0]) : undefined });
}

/**
 * The tree of the callers or the callees of some functions, from the stacks. Where a stack has
 * them more than once, the outermost counts.
 * @param {number[]} names
 * @param {Direction} direction
 * @returns {Flame}
 */
function stacksAround(names, direction) {
  const { frames, starts, stacks } = selection();
  const isWanted = new Uint8Array(data.names.length);
  for (const name of names) isWanted[name] = 1;
  const cursors = [];
  for (const stack of stacks) {
    let frame = starts[stack];
    while (frame < starts[stack + 1] && !isWanted[frames[frame]]) frame++;
    // Below a root of several functions comes a row that says which.
    if (frame < starts[stack + 1]) cursors.push(stack, names.length > 1 && direction === CALLEES ? frame - 1 : frame);
  }
  if (names.length === 1) return stackFlame(names[0], cursors, direction);
  return { ...stackFlame(ROOT, cursors, direction), label: `${wholeNumbers.format(names.length)} functions that match` };
}

/**
 * A flame from counted calls, in which every call of a function costs the same. The estimated
 * stacks of a large profile have no room for every function, and these do.
 * @param {number} name
 * @param {number} value
 * @param {Direction} direction
 * @param {number} steps How many more rows it may have.
 * @returns {Flame}
 */
function edgeFlame(name, value, direction, steps) {
  const expand = () => {
    const all = steps > 0 ? neighboursOf(name, direction) : [];
    // Calls inside a cycle have no cost, so only the stacks lead out of it.
    if (direction === CALLERS && all.some((caller) => caller.cost === null && caller.name !== name)) {
      const callers = stacksAround([name], direction);
      return childrenOf(callers).map((caller) => scaled(caller, value / callers.value));
    }
    const neighbours = all.filter(({ cost }) => (cost ?? 0) > 0);
    // The callers of a cycle's member are charged for the whole cycle.
    const whole = Math.max(functionCosts().total[name], neighbours.reduce((sum, { cost }) => sum + (cost ?? 0), 0));
    const children = neighbours.map((next) => edgeFlame(next.name, (value * (next.cost ?? 0)) / whole, direction, steps - 1));
    return withBounds(flame, children, direction);
  };
  /** @type {Flame} */
  const flame = { name, weight: value, value, old: 0, expand };
  return flame;
}

/**
 * `flame` and all beyond it, multiplied by `factor`.
 * @param {Flame} flame
 * @param {number} factor
 * @returns {Flame}
 */
function scaled(flame, factor) {
  const expand = () => childrenOf(flame).map((child) => scaled(child, factor));
  return { name: flame.name, weight: flame.weight * factor, value: flame.value * factor, old: 0, bounds: flame.bounds, expand };
}

/**
 * One flame for the children of `parent` from position `from` up to `to`, which are too narrow to draw.
 * @param {Flame} parent
 * @param {number} from
 * @param {number} to
 * @returns {Flame}
 */
function bundle(parent, from, to) {
  const children = childrenOf(parent).slice(from, to);
  /** @param {"weight" | "value" | "old"} field */
  const sum = (field) => children.reduce((all, child) => all + child[field], 0);
  const step = `${from}-${to}`;
  return { name: BUNDLE, weight: sum("weight"), value: sum("value"), old: sum("old"), expand: () => children, children, step };
}

/**
 * The flames from `root` along the steps of a URL, as far as they lead.
 * @param {Flame} root
 * @param {string[]} steps
 */
function followSteps(root, steps) {
  const path = [root];
  for (const step of steps) {
    const last = path[path.length - 1];
    // A step is the position of a name or, for a bundle, a range of children.
    const [from, to] = step.split("-").map(Number);
    const next = to === undefined ? childrenOf(last).find(({ name }) => name === from) : bundle(last, from, to);
    if (!next || next.weight <= 0) break;
    path.push(next);
  }
  return path;
}
