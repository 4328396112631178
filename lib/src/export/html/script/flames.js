// The flame graph, with the outermost callers on top. Only what is wide enough to see is drawn.

const FLAME_HEIGHT = 22;
const NARROWEST_FLAME = 2;

/**
 * @typedef {object} Flame
 * @property {number} name A position in `data.names`, or -1 for the root.
 * @property {number} value
 * @property {number} old
 * @property {number} depth
 * @property {Flame | null} parent
 * @property {Flame[]} children
 */

/** @type {Flame} */
const root = { name: -1, value: data.flames.total, old: data.whole, depth: 0, parent: null, children: [] };
let zoomed = root;

/** @type {Map<Flame, HTMLButtonElement>} */
const buttons = new Map();

function startFlames() {
  const path = [root];
  data.flames.name.forEach((name, index) => {
    const depth = data.flames.depth[index] + 1;
    const parent = path[depth - 1];
    const [value, old] = [data.flames.value[index], data.flames.old[index] ?? 0];
    path[depth] = { name, value, old, depth, parent, children: [] };
    parent.children.push(path[depth]);
  });
  byId("reset").addEventListener("click", () => zoom(root));
  addEventListener("resize", drawFlames);
  if (data.isDifference) byId("flames-hint").prepend("Red grew and blue shrank. ");
}

function drawFlames() {
  const graph = byId("flames");
  const smallest = (zoomed.value * NARROWEST_FLAME) / graph.clientWidth;
  buttons.clear();
  if (root.value <= 0) {
    graph.replaceChildren(element("p", "hint", "There is nothing to draw."));
    return;
  }
  const flames = document.createDocumentFragment();
  for (let outer = zoomed.parent; outer; outer = outer.parent) flames.prepend(flameButton(outer, 0, 1));
  let deepest = 0;
  /** @type {(flame: Flame, left: number) => void} */
  const draw = (flame, left) => {
    deepest = Math.max(deepest, flame.depth);
    flames.append(flameButton(flame, left / zoomed.value, flame.value / zoomed.value));
    flame.children.sort((one, other) => other.value - one.value);
    for (const child of flame.children) {
      if (child.value < smallest) break;
      draw(child, left);
      left += child.value;
    }
  };
  draw(zoomed, 0);
  graph.style.height = `${(deepest + 1) * FLAME_HEIGHT}px`;
  graph.replaceChildren(flames);
  /** @type {HTMLButtonElement} */ (byId("reset")).disabled = zoomed === root;
}

/**
 * @param {Flame} flame
 * @param {number} left A share of the width.
 * @param {number} width
 */
function flameButton(flame, left, width) {
  const name = flame === root ? "all" : data.names[flame.name];
  const isFound = query !== "" && flame !== root && isMatch(flame.name);
  const button = element("button", isFound ? "flame match" : "flame", width > 0.015 ? name : "");
  const [hue, saturation] = flameColour(flame, name);
  button.style.cssText = `top: ${flame.depth * FLAME_HEIGHT}px; left: ${100 * left}%;
    width: ${100 * width}%; --hue: ${hue}; --saturation: ${saturation}%`;
  const change = data.isDifference ? `, changed by ${amount(flame.value - flame.old)}` : "";
  button.title = `${name}: ${plain(flame.value)}, ${((100 * flame.value) / root.value).toFixed(1)}%${change}`;
  // The graph is one stop for the Tab key.
  button.tabIndex = flame === zoomed ? 0 : -1;
  button.onclick = () => zoom(flame);
  button.onkeydown = (event) => moveFrom(flame, event);
  button.onfocus = button.onpointerenter = () => (byId("flames-status").textContent = button.title);
  buttons.set(flame, button);
  return button;
}

/**
 * Hue and saturation: by the change in a difference, and otherwise warm and fixed by the name.
 * @param {Flame} flame
 * @param {string} name
 */
function flameColour(flame, name) {
  if (data.isDifference) {
    const change = (flame.value - flame.old) / Math.max(flame.value, flame.old);
    return [change > 0 ? 5 : 215, 90 * Math.sqrt(Math.abs(change))];
  }
  if (flame === root || flame.name >= data.functions.own.length) return [220, 10];
  let hash = 0;
  for (const character of name.slice(0, 64)) hash = (hash * 31 + character.charCodeAt(0)) % 9973;
  return [8 + (hash % 40), 70 + (hash % 23)];
}

/** @param {Flame} flame */
function zoom(flame) {
  zoomed = flame;
  drawFlames();
  buttons.get(flame)?.focus();
  if (flame !== root) choose(flame.name);
}

/**
 * @param {Flame} flame
 * @param {KeyboardEvent} event
 */
function moveFrom(flame, event) {
  const level = [...buttons.keys()].filter((other) => other.depth === flame.depth);
  const at = level.indexOf(flame);
  /** @type {Record<string, Flame | null | undefined>} */
  const moves = {
    ArrowUp: flame.parent,
    ArrowDown: flame.children.find((child) => buttons.has(child)),
    ArrowLeft: level[at - 1],
    ArrowRight: level[at + 1],
  };
  if (event.key === "Escape") zoom(root);
  if (!(event.key in moves)) return;
  event.preventDefault();
  buttons.get(moves[event.key] ?? flame)?.focus();
}
