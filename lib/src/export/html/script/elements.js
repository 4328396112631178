// Elements that any part of the page is made of.

/** @param {string} id */
function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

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
