// What a search means to the lists of a process: its leaks, its owners and its stacks.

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
 * Adds the first few of `items` to `parent`, and a button for the next ones.
 * @template Item
 * @param {HTMLElement} parent
 * @param {Item[]} items
 * @param {(item: Item) => HTMLElement} draw
 * @param {number} firstCount
 */
function appendFirst(parent, items, draw, firstCount) {
  const GROWTH = 5;
  const first = items.slice(0, firstCount).map(draw);
  appendAll(parent, first);
  const rest = items.slice(firstCount);
  if (rest.length === 0) return first;
  const more = button(`Show more (${rest.length.toLocaleString("en")} left)`, () => {
    more.remove();
    const [next] = appendFirst(parent, rest, draw, GROWTH * firstCount);
    next.tabIndex = -1;
    next.focus();
  }, "more");
  parent.append(more);
  return first;
}
