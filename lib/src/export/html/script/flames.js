// The flame graph, with callers above their callees, or the other way round when it is inverted.

const FLAME_HEIGHT = 22;
/** In pixels. A narrower flame has no room for its name. */
const NARROWEST_LABELLED = 22;
/** Hues, and saturations in percent. A function's name picks from each range. */
const FLAME_COLOURS = {
  grewHue: 5,
  shrankHue: 215,
  fullChangeSaturation: 90,
  marker: [220, 10],
  hues: { least: 8, count: 40 },
  saturations: { least: 70, count: 23 },
};

/** @type {Map<Element, Box>} */
const boxes = new Map();

/** The functions that the graph is around: the chosen one, or those that the search matches. */
function centralFunctions() {
  if (state.view !== "function") return [];
  if (chosenFunction() >= 0) return [chosenFunction()];
  const matches = searchMatches();
  return view().functions.name.filter((name) => matches[name]);
}

/** The tree that is drawn downward and, around a function, the one that is drawn upward. */
const trees = whenChanged(
  () => [selectionKey(), state.view, state.view === "function" && [state.function, state.search]],
  () => {
    const names = centralFunctions();
    if (names.length > 0) return { below: treeAround(names, CALLEES), above: treeAround(names, CALLERS) };
    return { below: wholeTree(state.view === "inverted" ? CALLERS : CALLEES), above: null };
  },
);

const drawFlames = whenChanged(
  () => [selectionKey(), state.view, state.zoom, state.search, state.function, state.module, byId("flames").clientWidth],
  () => {
    const graph = byId("flames");
    const pixels = graph.clientWidth;
    const { below, above } = trees();
    const hadFocus = graph.contains(document.activeElement);
    const steps = state.zoom.split(".").filter(Boolean);
    const isUpward = steps[0] === UPWARD;
    const laid = layOut(below, isUpward ? [] : steps, 1, pixels);
    // Both trees have the same root, which is drawn once.
    if (above) laid.push(...layOut(above, isUpward ? steps.slice(1) : [], -1, pixels).slice(1));
    const top = laid.reduce((least, { row }) => Math.min(least, row), 0);
    const bottom = laid.reduce((most, { row }) => Math.max(most, row), 0);

    const canvas = element("div", "");
    canvas.style.height = `${(bottom - top + 1) * FLAME_HEIGHT}px`;
    byId("graph").style.minHeight = document.body.style.minHeight = "";
    boxes.clear();
    for (const box of laid) canvas.append(flameButton(box, box.row - top, pixels));
    graph.replaceChildren(canvas);

    // The graph is one stop for the Tab key.
    const zoomed = [...boxes].find(([, { zoom }]) => zoom === state.zoom)?.[0] ?? canvas.children[0];
    const stop = /** @type {HTMLElement} */ (zoomed);
    stop.tabIndex = 0;
    graph.scrollTop = stop.offsetTop - graph.clientHeight / 2;
    if (hadFocus) stop.focus({ preventScroll: true });
    drawStatus(stop);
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
  if (state.view === "function" && centralFunctions().length === 0) sentences.push("Nothing matches, so this is the whole graph.");
  if (graph.scrollHeight > graph.clientHeight) {
    sentences.push(`The graph has ${Math.round(graph.scrollHeight / FLAME_HEIGHT)} rows; scroll it to see them all.`);
  }
  sentences.push("Click or Enter zooms, arrows move, Escape goes back.");
  if (laid.some(({ flame }) => /^<cycle \d+>$/.test(data.names[flame.name]))) {
    sentences.push("A cycle is functions that call each other.");
  }
  if (laid.some(({ flame }) => flame.bounds)) {
    sentences.push(`${UNCERTAIN} marks a width that is estimated from call counts; point at the box for its range.`);
  }
  if (laid.some(({ flame }) => flame.name === BUNDLE)) {
    sentences.push("A hatched box holds frames that are too narrow to draw, and all that is beyond them.");
  }
  if (laid.some(({ flame }) => data.names[flame.name]?.endsWith(" omitted)"))) {
    sentences.push("The graph omits frames where the page has no room for them. The tables count them all.");
  }
  if (root.isPartial) sentences.push("Stacks that the page has cut are not counted in these boxes.");
  if (root.isEdge) sentences.push("The page has no room for this function's stacks, so these are its direct callers and callees. Click one to go on.");
  if (laid.some(({ flame }) => flameFigure(flame).isChance)) sentences.push(`${UNCERTAIN} marks a change that may be chance.`);
  const widths = root.isEdge ? "Each box is as wide as its change." : "Each stack is as wide as the larger of old and new.";
  if (data.isDifference) sentences.push(`Red grew and blue shrank. ${widths}`);
  return sentences.join(" ");
}

/**
 * @param {Box} box
 * @param {number} row From the top.
 * @param {number} pixels The width of the graph.
 */
function flameButton(box, row, pixels) {
  const { flame, left, width } = box;
  const name = flameName(flame);
  const made = element("button", flame.name === BUNDLE ? "flame bundle" : "flame");
  const figure = flameFigure(flame);
  if (figure.bounds || figure.isChance) made.classList.add("uncertain");
  if (width * pixels >= NARROWEST_LABELLED) made.append(flame.name < 0 ? name : abridged(flame.name, width * pixels));
  const isFound = searchMatches()[flame.name] || (flame.name >= 0 && flame.name === chosenFunction());
  const isInModule = state.module !== "" && isFunction(flame.name) && isInChosenModule(functionRows()[flame.name]);
  // The colour of a comparison's box is its change, so a match has an outline there.
  if (isFound || isInModule) made.classList.add(data.isDifference ? "outlined" : "match");
  const [hue, saturation] = flameColour(flame, name);
  made.style.cssText = `top: ${row * FLAME_HEIGHT}px; left: ${100 * left}%; width: ${100 * width}%;
    --hue: ${hue}; --saturation: ${saturation}%`;
  made.title = `${name}: ${flameCostText(flame)}`;
  made.tabIndex = -1;
  boxes.set(made, box);
  return made;
}

/**
 * The library's figure for a flame, or else that of its stacks.
 * @param {Flame} flame
 * @returns {Figure}
 */
function flameFigure({ figure, value, old, variance, bounds }) {
  if (figure) return figure;
  const change = value - old;
  // Only the script has the sum of a box. Its noise is two standard deviations, as in the tables.
  const isChance = change !== 0 && Math.abs(change) <= 2 * Math.sqrt(variance);
  return { value: change, bounds, isChance };
}

/** @param {Flame} flame */
function flameCostText(flame) {
  const figure = flameFigure(flame);
  const isPartial = flame.isPartial && !flame.figure;
  const note = isPartial ? ", not counting stacks that were cut" : "";
  if (!data.isDifference) return `${figureText(figure)}, ${percentText(figure.value, wholeOf())}${note}`;
  const sides = flame.isPartial || flame.isEdge ? "" : `${valueText(flame.old)} to ${valueText(flame.value)}, `;
  return `${sides}changed by ${figureText(figure)}${note}`;
}

/**
 * Puts the name and the cost of a box under the graph. Only the name gives way if they do not fit.
 * @param {Element} made
 */
function drawStatus(made) {
  const flame = boxes.get(made)?.flame;
  if (!flame) return;
  const [status, cost] = [byId("flames-status"), flameCostText(flame)];
  const room = byId("flames").clientWidth - (isWide.matches ? cost.length * CHARACTER_WIDTH : 0);
  const name = flame.name < 0 ? flameName(flame) : abridged(flame.name, room);
  status.replaceChildren(element("span", "", `${name}: `), element("span", "", cost));
}

function focusGraph() {
  /** @type {HTMLElement | null} */ (byId("flames").querySelector('[tabindex="0"]'))?.focus({ preventScroll: true });
}

/** @param {Flame} flame */
function flameName(flame) {
  if (flame.name !== BUNDLE) return flame.label ?? data.names[flame.name];
  const count = childrenOf(flame).length;
  return count === 1 ? "1 narrow frame" : `${wholeNumbers.format(count)} narrow frames`;
}

/**
 * Hue and saturation: by the change in a comparison, and otherwise warm and fixed by the name.
 * @param {Flame} flame
 * @param {string} name
 */
function flameColour(flame, name) {
  const { grewHue, shrankHue, fullChangeSaturation, marker, hues, saturations } = FLAME_COLOURS;
  if (data.isDifference) {
    const change = (flame.value - flame.old) / (Math.max(flame.value, flame.old) || 1);
    return [change > 0 ? grewHue : shrankHue, fullChangeSaturation * Math.sqrt(Math.abs(change))];
  }
  if (!isFunction(flame.name)) return marker;
  const hash = hashOf(name);
  return [hues.least + (hash % hues.count), saturations.least + (hash % saturations.count)];
}

/**
 * A polynomial hash of the start of a name.
 * @param {string} name
 */
function hashOf(name) {
  const LENGTH = 64;
  const BASE = 31;
  const MODULUS = 9973;
  let hash = 0;
  for (const character of name.slice(0, LENGTH)) hash = (hash * BASE + character.charCodeAt(0)) % MODULUS;
  return hash;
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
  if (flame.isEdge) return chooseFunction(data.names[flame.name]);
  // Around a function, choosing another would draw another graph.
  const isChosen = state.view !== "function" && isFunction(flame.name);
  navigate(isChosen ? { zoom, function: data.names[flame.name] } : { zoom });
}

/**
 * The button that an arrow key leads to from `from`.
 * @param {Box} from
 * @param {string} key
 */
function flameBeside(from, key) {
  const rowStep = { ArrowUp: -1, ArrowDown: 1 }[key] ?? 0;
  const inRow = [...boxes].filter(([, { row }]) => row === from.row + rowStep);
  if (rowStep === 0) {
    const position = inRow.findIndex(([, box]) => box === from);
    return inRow[key === "ArrowLeft" ? position - 1 : position + 1]?.[0];
  }
  // In another row, it is the first that overlaps `from`.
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
      drawStatus(/** @type {Element} */ (event.target));
    });
  }
  byId("reset").addEventListener("click", () => {
    navigate({ zoom: "" });
    focusGraph();
  });
}
