// The trees that flame graphs draw. A flame's children are worked out only once they are needed.

/** A flame that is not one frame has one of these in place of a name. */
const ROOT = -1;
const BUNDLE = -2;
/**
 * The step from a frame to the next in `frames`.
 * @typedef {typeof CALLERS | typeof CALLEES} Direction
 */
const CALLERS = -1;
const CALLEES = 1;
/** The graph around a function is drawn from the stacks if they have this share of its total. */
const LEAST_SHARE_IN_STACKS = 0.9;

/**
 * @typedef {object} Flame
 * @property {number} name A position in `data.names`, or `ROOT` or `BUNDLE`.
 * @property {number} weight Its width. In a comparison, each stack is as wide as the larger of its sides.
 * @property {number} value
 * @property {number} old
 * @property {number} variance What sampling gives the change.
 * @property {() => Flame[]} expand Makes its children.
 * @property {Flame[]} [children] Its children, the widest first, once they are made.
 * @property {Bounds} [bounds] Those of its value or, in a comparison, of its change.
 * @property {Figure} [figure] The library's figure for it, where it has one.
 * @property {boolean} [isPartial] Whether stacks that were cut may belong in it too.
 * @property {boolean} [isEdge] Whether it is one edge of the call graph, with nothing beyond it.
 * @property {string} [label] The text of a root.
 * @property {string} [step] How a URL names a bundle.
 */

/** The frames of all stacks in turn, each outermost first, and where each stack starts. */
const unpackedStacks = whenChanged(viewKey, () => {
  const { shared, depth, frames: differing } = view().stacks;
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

/** The stacks with their values in the metric that is shown. */
const shownStacks = whenChanged(selectionKey, () => {
  const { columns, firstOuterEnd, firstInnerEnd, isEstimated } = view().stacks;
  const [values, olds, variances] = [0, 1, 2].map((part) => columns[part * data.metrics.length + shownMetric()] ?? []);
  const all = [...values.keys()].filter((stack) => values[stack] || olds[stack]);
  // A stack that was cut is there twice: with its outer end, and with its innermost function.
  const downward = all.filter((stack) => stack < firstInnerEnd);
  const inverted = all.filter((stack) => stack < firstOuterEnd || stack >= firstInnerEnd);
  return { ...unpackedStacks(), values, olds, variances, downward, inverted, isEstimated, isCut: downward.length < all.length };
});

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
  if (!shownStacks().isEstimated) return children;
  const sides = data.isDifference ? [-parent.old, parent.value] : [0, parent.value];
  const part = sides.map((end, side) => [Math.min, Math.max][side](end, parent.bounds?.[side] ?? 0));
  for (const child of children) {
    if (direction === CALLEES && isFunction(child.name)) child.bounds = view().functions.boxRange[shownMetric()][functionRows()[child.name]];
    else if (direction === CALLEES) child.bounds = parent.name === ROOT ? undefined : part;
    else if (parent.name === ROOT) child.bounds = costOf("self", child.name).bounds;
    else child.bounds = child.weight >= parent.weight * (1 - 1e-6) ? parent.bounds : part;
  }
  return children;
}

/**
 * A flame of some stacks.
 * @param {number} name
 * @param {number[]} cursors Pairs of a stack and the position of this flame's frame in `frames`.
 * @param {Direction} direction Whether its children are its callers or its callees.
 * @param {number} exactRows How many rows, from its own on, lose nothing by the stacks that were cut.
 * @returns {Flame}
 */
function stackFlame(name, cursors, direction, exactRows) {
  const { frames, starts, values, olds, variances } = shownStacks();
  let weight = 0;
  let value = 0;
  let old = 0;
  let variance = 0;
  for (let pair = 0; pair < cursors.length; pair += 2) {
    const stack = cursors[pair];
    weight += Math.max(values[stack], olds[stack] ?? 0, 0);
    value += values[stack];
    old += olds[stack] ?? 0;
    variance += variances[stack] ?? 0;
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
    const children = [...byName].map(([child, pairs]) => stackFlame(child, pairs, direction, exactRows - 1));
    return withBounds(flame, children.filter((child) => child.weight > 0), direction);
  };
  /** @type {Flame} */
  const flame = { name, weight, value, old, variance, expand, isPartial: exactRows <= 0 };
  return flame;
}

/**
 * The tree of all stacks: from the outermost callers in, or from the innermost functions out.
 * @param {Direction} direction
 */
function wholeTree(direction) {
  const { starts, downward, inverted, isCut } = shownStacks();
  const cursors = [];
  // The root has no frame, so it stands just outside each stack.
  if (direction === CALLEES) for (const stack of downward) cursors.push(stack, starts[stack] - 1);
  else for (const stack of inverted) cursors.push(stack, starts[stack + 1]);
  const root = stackFlame(ROOT, cursors, direction, isCut && direction === CALLERS ? 2 : Infinity);
  return { ...root, label: "all", figure: figureOf(view().total, 0) };
}

/**
 * The tree of the callers or the callees of some functions. Where a stack has them more than once, the
 * outermost counts.
 * @param {number[]} names
 * @param {Direction} direction
 * @returns {Flame}
 */
function treeAround(names, direction) {
  const { frames, starts, downward, isCut } = shownStacks();
  const isWanted = new Uint8Array(data.names.length);
  for (const name of names) isWanted[name] = 1;
  const cursors = [];
  for (const stack of downward) {
    let frame = starts[stack];
    while (frame < starts[stack + 1] && !isWanted[frames[frame]]) frame++;
    // Below a root of several functions comes a row that says which.
    if (frame < starts[stack + 1]) cursors.push(stack, names.length > 1 && direction === CALLEES ? frame - 1 : frame);
  }
  const isPartial = isCut || view().stacks.inCutMiddles.some((name) => isWanted[name]);
  const exactRows = isPartial ? 0 : Infinity;
  if (names.length > 1) {
    return { ...stackFlame(ROOT, cursors, direction, exactRows), label: `${wholeNumbers.format(names.length)} functions that match` };
  }
  const figure = costOf("total", names[0]);
  const root = Object.assign(stackFlame(names[0], cursors, direction, exactRows), { figure, bounds: figure.bounds });
  const missing = Math.abs(figure.value - (root.value - root.old));
  const hasChange = !isPartial || (root.weight > 0 && missing <= (1 - LEAST_SHARE_IN_STACKS) * Math.abs(figure.value));
  if (data.isDifference ? hasChange : root.value >= LEAST_SHARE_IN_STACKS * figure.value) return root;
  // The stacks have no room for this function, so only its edges can be drawn.
  const edges = neighboursOf(names[0], direction).flatMap(({ name, figure: cost }) =>
    cost && (data.isDifference ? cost.value !== 0 : cost.value > 0) && name !== names[0] ? [edgeFlame(name, cost, [])] : [],
  );
  return edgeFlame(names[0], figure, edges);
}

/**
 * A flame that is as wide as `figure`, or as its `children` if those are wider. In a comparison,
 * only the change is known, which it has as its value or, if that is a decrease, as its old value.
 * @param {number} name
 * @param {Figure} figure
 * @param {Flame[]} children
 * @returns {Flame}
 */
function edgeFlame(name, figure, children) {
  const weight = Math.max(Math.abs(figure.value), children.reduce((sum, child) => sum + child.weight, 0));
  const [value, old] = [Math.max(figure.value, 0), Math.max(-figure.value, 0)];
  return { name, weight, value, old, variance: 0, figure, bounds: figure.bounds, isEdge: true, expand: () => children };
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
  /** @param {"weight" | "value" | "old" | "variance"} field */
  const sum = (field) => children.reduce((all, child) => all + child[field], 0);
  const sums = { weight: sum("weight"), value: sum("value"), old: sum("old"), variance: sum("variance") };
  return { name: BUNDLE, ...sums, expand: () => children, children, step: `${from}-${to}`, isPartial: children[0]?.isPartial };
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
