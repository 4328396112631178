// The search box and what it matches, on every page.

const searchBox = /** @type {HTMLInputElement} */ (byId("search"));

/**
 * A test of whether a text has what was searched for, in any letter case. A `|` separates alternatives,
 * but not in `operator|`. With no search, every text passes.
 * @param {string} search
 * @returns {(text: string) => boolean}
 */
function matcherOf(search) {
  const parts = search.toLowerCase().split(/(?<!operator\|?)\|/);
  const wanted = parts.map((part) => part.trim()).filter(Boolean);
  return (text) => wanted.length === 0 || wanted.some((part) => text.toLowerCase().includes(part));
}

/**
 * Lets the slash go to the search box.
 * @param {() => void} undo What Escape does.
 */
function startKeys(undo) {
  document.addEventListener("keydown", (event) => {
    if (event.key === "Escape") undo();
    else if (event.key === "/" && event.target !== searchBox) searchBox.focus();
    else return;
    event.preventDefault();
  });
}
