// The flame graph, with callers above their callees, or the other way round when it is inverted.

const FLAME_HEIGHT = 22;
/** In pixels. Narrower flames are drawn together, as a hatched bundle that can be opened. */
const NARROWEST_FLAME = 4;
const NARROWEST_LABELLED = 22;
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

/** @type {Map<Element, Box>} */
const boxes = new Map();

/** The functions that the graph is around: the chosen one, or those that the search matches. */
function subjects() {
  if (state.view !== "function") return [];
  if (chosenFunction() >= 0) return [chosenFunction()];
  return figures().listed.filter((name) => searchMatches()[name]);
}

/** The tree that is drawn downward and, around a function, the one that is drawn upward. */
const trees = whenChanged(
  () => [selectionKey(), state.view, state.view === "function" && [state.function, state.search]],
  () => {
    const names = subjects();
    if (names.length > 0) return { below: treeAround(names, 1), above: treeAround(names, -1) };
    return { below: wholeTree(state.view === "inverted" ? -1 : 1), above: null };
  },
);

/**
 * The boxes of one tree.
 * @param {Flame} root
 * @param {string[]} steps Those to the flame that fills the width.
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
  for (let next = laid.length - 1; next < laid.length; next++) {
    const box = laid[next];
    if (box.flame.name === BUNDLE && next >= path.length) continue;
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
  let [from, weight] = [visible.length, 0];
  for (let to = from + 1; to <= children.length; to++) {
    weight += children[to - 1].weight;
    if (to < children.length && weight < whole * WIDEST_BUNDLE) continue;
    visible.push(bundle(flame, from, to));
    [from, weight] = [to, 0];
  }
  return visible;
}

const drawFlames = whenChanged(
  () => [selectionKey(), state.view, state.zoom, state.search, state.function, byId("flames").clientWidth],
  () => {
    const [graph, { below, above }] = [byId("flames"), trees()];
    const hadFocus = graph.contains(document.activeElement);
    const steps = state.zoom.split(".").filter(Boolean);
    const isUpward = steps[0] === UPWARD;
    const laid = layOut(below, isUpward ? [] : steps, 1, graph.clientWidth);
    if (above) laid.push(...layOut(above, isUpward ? steps.slice(1) : [], -1, graph.clientWidth).slice(1));
    const top = laid.reduce((least, { row }) => Math.min(least, row), 0);
    const bottom = laid.reduce((most, { row }) => Math.max(most, row), 0);

    const [canvas, pixels] = [element("div", ""), graph.clientWidth];
    canvas.style.height = `${(bottom - top + 1) * FLAME_HEIGHT}px`;
    boxes.clear();
    for (const box of laid) canvas.append(flameButton(box, box.row - top, pixels));
    graph.replaceChildren(canvas);

    // The graph is one stop for the Tab key.
    const zoomed = [...boxes].find(([, { zoom }]) => zoom === state.zoom)?.[0] ?? canvas.children[0];
    const stop = /** @type {HTMLElement} */ (zoomed);
    stop.tabIndex = 0;
    graph.scrollTop = stop.offsetTop - graph.clientHeight / 2;
    if (hadFocus) stop.focus({ preventScroll: true });
    byId("flames-status").textContent = stop.title;
    byId("flames-hint").textContent = flamesHint(below, laid);
    byId("reset").hidden = state.zoom === "";
  },
);

/**
 * @param {Flame} root
 * @param {Box[]} laid
 */
function flamesHint(root, laid) {
  if (root.weight <= 0) return `It has no ${data.metrics[shownMetric()].name} to draw.`;
  const graph = byId("flames");
  const sentences = [];
  if (state.view === "function" && subjects().length === 0) sentences.push("Nothing matches, so this is the whole graph.");
  if (graph.scrollHeight > graph.clientHeight) {
    sentences.push(`The graph has ${Math.round(graph.scrollHeight / FLAME_HEIGHT)} rows; scroll it to see them all.`);
  }
  sentences.push("Click or Enter zooms, arrows move, Escape goes back.");
  if (laid.some(({ flame }) => isCycle(flame.name))) {
    sentences.push("A cycle is functions that call each other. Its callers share it by their calls, so their widths are guesses.");
  }
  if (laid.some(({ flame }) => flame.name === BUNDLE)) {
    sentences.push("A hatched box holds frames that are too narrow to draw, and all that is beyond them.");
  }
  if (laid.some(({ flame }) => data.names[flame.name]?.endsWith(" omitted)"))) {
    sentences.push("Frames are omitted where the page has no room for them; each function's own cost is still exact.");
  }
  if (data.isDifference) sentences.push("Red grew and blue shrank. Each stack is as wide as the larger of old and new.");
  return sentences.join(" ");
}

/**
 * @param {Box} box
 * @param {number} row From the top.
 * @param {number} pixels The width of the graph.
 */
function flameButton(box, row, pixels) {
  const { flame, left, width } = box;
  const name = flame.name === BUNDLE ? bundleLabel(flame) : (flame.label ?? data.names[flame.name]);
  const made = element("button", flame.name === BUNDLE ? "flame bundle" : "flame");
  if (width * pixels >= NARROWEST_LABELLED) made.append(flame.name < 0 ? name : abridged(flame.name, width * pixels));
  const isFound = searchMatches()[flame.name] || (flame.name >= 0 && flame.name === chosenFunction());
  if (isFound && !data.isDifference) made.classList.add("match");
  const [hue, saturation] = flameColour(flame, name);
  made.style.cssText = `top: ${row * FLAME_HEIGHT}px; left: ${100 * left}%; width: ${100 * width}%;
    --hue: ${hue}; --saturation: ${saturation}%`;
  made.title = data.isDifference
    ? `${name}: ${plain(flame.old)} to ${plain(flame.value)}, changed by ${amount(flame.value - flame.old)}`
    : `${name}: ${plain(flame.value)}, ${percentage(flame.value, selection().whole)}`;
  made.tabIndex = -1;
  boxes.set(made, box);
  return made;
}

/** @param {Flame} flame */
function bundleLabel(flame) {
  const count = childrenOf(flame).length;
  return count === 1 ? "1 narrow frame" : `${wholeNumbers.format(count)} narrow frames`;
}

/**
 * Hue and saturation: by the change in a comparison, and otherwise warm and fixed by the name.
 * @param {Flame} flame
 * @param {string} name
 */
function flameColour(flame, name) {
  const [RED, BLUE, GREY] = [5, 215, [220, 10]];
  if (data.isDifference) {
    const change = (flame.value - flame.old) / (Math.max(flame.value, flame.old) || 1);
    return [change > 0 ? RED : BLUE, 90 * Math.sqrt(Math.abs(change))];
  }
  if (flame.name < 0 || !isFunction(flame.name)) return GREY;
  let hash = 0;
  for (const character of name.slice(0, 64)) hash = (hash * 31 + character.charCodeAt(0)) % 9973;
  return [8 + (hash % 40), 70 + (hash % 23)];
}

function drawViews() {
  const views = [["", "Top down"], ["inverted", "Inverted"]];
  if (state.function || state.search) views.push(["function", "Callers and callees"]);
  const choices = views.map(([view, text]) => ({
    text,
    isPressed: state.view === view,
    action: () => navigate({ view, zoom: "" }),
  }));
  drawChoices(byId("views"), choices);
}

/** @param {Box} box */
function zoomTo({ flame, zoom }) {
  // Around a function, choosing another would draw another graph.
  const isChosen = state.view !== "function" && flame.name >= 0 && isFunction(flame.name);
  navigate(isChosen ? { zoom, function: data.names[flame.name] } : { zoom });
}

/**
 * The button that an arrow key leads to from `from`.
 * @param {Box} from
 * @param {string} key
 */
function flameBeside(from, key) {
  const rows = { ArrowUp: -1, ArrowDown: 1 }[key] ?? 0;
  const inRow = [...boxes].filter(([, { row }]) => row === from.row + rows);
  if (rows === 0) return inRow[inRow.findIndex(([, box]) => box === from) + (key === "ArrowLeft" ? -1 : 1)]?.[0];
  const ROUNDING = 1e-9;
  return inRow.find(([, { left, width }]) => left + width > from.left + ROUNDING && left < from.left + from.width)?.[0];
}

function startFlames() {
  const graph = byId("flames");
  /** @param {Event} event */
  const boxOf = (event) => boxes.get(/** @type {Element} */ (event.target));
  graph.addEventListener("click", (event) => {
    const box = boxOf(event);
    if (box) zoomTo(box);
  });
  graph.addEventListener("keydown", (event) => {
    const box = boxOf(event);
    if (!box || !event.key.startsWith("Arrow")) return;
    event.preventDefault();
    /** @type {HTMLElement | undefined} */ (flameBeside(box, event.key))?.focus();
  });
  for (const type of ["focusin", "pointerover"]) {
    graph.addEventListener(type, (event) => {
      if (boxOf(event)) byId("flames-status").textContent = /** @type {HTMLElement} */ (event.target).title;
    });
  }
  byId("reset").addEventListener("click", () => navigate({ zoom: "" }));
}
