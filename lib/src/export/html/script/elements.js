// Elements that any part of the page is made of.

const wholeNumbers = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });

/** @param {string} id */
function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/** @param {string} id */
const jsonIn = (id) => JSON.parse(byId(id).textContent ?? "");

/**
 * An element. Strings become text nodes, so they are never read as markup.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} className
 * @param {...(Node | string)} children
 */
function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

/**
 * Appends any number of children. A call can take only so many arguments.
 * @param {HTMLElement} parent
 * @param {Node[]} children
 */
function appendAll(parent, children) {
  for (const child of children) parent.append(child);
}

/**
 * @param {string} text
 * @param {() => void} action
 */
function button(text, action, className = "") {
  const made = element("button", className, text);
  made.addEventListener("click", action);
  return made;
}

/**
 * @param {string} heading
 * @param {...(Node | string)} children
 */
function section(heading, ...children) {
  const made = element("section", "", element("h2", "", heading), ...children);
  made.ariaLabel = heading;
  return made;
}

/**
 * @param {string} firstWords
 * @param {string | null} program
 * @param {string} source The file or the process that the page is of.
 */
function drawTitle(firstWords, program, source) {
  const title = firstWords + (program ? `${program} (${source})` : source);
  document.title = `${title} · gmonfix`;
  byId("title").textContent = title;
}

/** @param {string[]} warnings */
function listWarnings(warnings) {
  byId("warnings").replaceChildren();
  appendAll(byId("warnings"), warnings.map((warning) => element("li", "", warning)));
}

/**
 * Draws a row of buttons of which one is pressed, and keeps the focus where it is.
 * @param {HTMLElement} parent
 * @param {{text: string, isPressed: boolean, action: () => void}[]} choices
 */
function drawChoices(parent, choices) {
  const focused = [...parent.children].findIndex((child) => child === document.activeElement);
  const buttons = choices.map(({ text, isPressed, action }) => {
    const made = button(text, action);
    made.setAttribute("aria-pressed", String(isPressed));
    return made;
  });
  parent.replaceChildren(...buttons);
  buttons[focused]?.focus();
}

/**
 * Has `add` draw the first of `count` items, and returns a button for the next ones if any are left. The
 * browser keeps under the key `memory`, over a reload, how many were asked for.
 * @param {string} memory
 * @param {number} count
 * @param {number} firstCount
 * @param {(from: number, to: number, isAskedFor: boolean) => void} add
 * @returns {HTMLElement[]}
 */
function showFirst(memory, count, firstCount, add) {
  const GROWTH = 5;
  const MOST_AT_ONCE = 500;
  let shown = Math.min(count, Math.max(firstCount, history.state?.[memory] ?? 0));
  add(0, shown, false);
  if (shown === count) return [];
  const text = () => `Show more (${wholeNumbers.format(count - shown)} left)`;
  const more = button(text(), () => {
    const from = shown;
    shown = Math.min(count, shown + Math.min(GROWTH * shown, MOST_AT_ONCE));
    add(from, shown, true);
    more.textContent = text();
    if (shown === count) more.remove();
    history.replaceState({ ...history.state, [memory]: shown }, "");
  }, "more");
  return [more];
}

/**
 * Adds the first few of `items` to `parent`, and a button for the next ones.
 * @template Item
 * @param {HTMLElement} parent
 * @param {string} memory What tells this list from the others of the page.
 * @param {Item[]} items
 * @param {(item: Item) => HTMLElement} draw
 * @param {number} firstCount
 */
function appendFirst(parent, memory, items, draw, firstCount) {
  const end = parent.appendChild(document.createTextNode(""));
  const more = showFirst(memory, items.length, firstCount, (from, to, isAskedFor) => {
    const added = items.slice(from, to).map(draw);
    for (const item of added) end.before(item);
    if (isAskedFor) Object.assign(added[0], { tabIndex: -1 }).focus();
  });
  parent.append(...more);
}
