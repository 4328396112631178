// Where each flame of a tree is drawn.

/** In pixels. Narrower flames are drawn together, as a hatched bundle that can be opened. */
const NARROWEST_FLAME = 4;
/** A bundle has at most this share of the width, so that opening it makes its flames much wider. */
const WIDEST_BUNDLE = 1 / 6;
/** The first step of a zoom into the callers of the chosen function. */
const UPWARD = "up";

/**
 * A flame, and where it is drawn.
 * @typedef {object} Box
 * @property {Flame} flame
 * @property {number} row From the root's, which is 0. The rows above that are negative.
 * @property {number} left A share of the graph's width, as `width` is.
 * @property {number} width
 * @property {string} zoom The state's `zoom` that makes it fill the width.
 */

/**
 * The boxes of one tree.
 * @param {Flame} root
 * @param {string[]} steps The steps from `root` to the flame that fills the width.
 * @param {-1 | 1} rowStep Whether it grows upward or downward.
 * @param {number} pixels The width of the graph.
 */
function layOut(root, steps, rowStep, pixels) {
  const path = followSteps(root, steps);
  /** @type {Box[]} */
  const laid = [];
  let zoom = rowStep < 0 ? UPWARD : "";
  path.forEach((flame, depth) => {
    if (depth > 0) zoom = withStep(zoom, flame);
    laid.push({ flame, row: rowStep * depth, left: 0, width: 1, zoom });
  });
  const whole = path[path.length - 1].weight;
  // Breadth first from the last flame of the path, with `laid` as the queue.
  for (let next = path.length - 1; next < laid.length; next++) {
    const box = laid[next];
    const isClosedBundle = box.flame.name === BUNDLE && next >= path.length;
    if (isClosedBundle) continue;
    let left = box.left;
    for (const flame of visibleChildren(box.flame, whole, pixels)) {
      const width = flame.weight / whole;
      laid.push({ flame, row: box.row + rowStep, left, width, zoom: withStep(box.zoom, flame) });
      left += width;
    }
  }
  return laid;
}

/**
 * @param {string} zoom
 * @param {Flame} flame
 */
function withStep(zoom, flame) {
  const step = flame.step ?? String(flame.name);
  return zoom === "" ? step : `${zoom}.${step}`;
}

/**
 * The children of `flame` that are wide enough, and bundles of all the others.
 * @param {Flame} flame
 * @param {number} whole The weight that fills the graph's width.
 * @param {number} pixels
 */
function visibleChildren(flame, whole, pixels) {
  const children = childrenOf(flame);
  const visible = children.filter(({ weight }) => weight * pixels >= whole * NARROWEST_FLAME);
  let from = visible.length;
  let weight = 0;
  for (let to = from + 1; to <= children.length; to++) {
    weight += children[to - 1].weight;
    if (to < children.length && weight < whole * WIDEST_BUNDLE) continue;
    visible.push(bundle(flame, from, to));
    from = to;
    weight = 0;
  }
  return visible;
}
