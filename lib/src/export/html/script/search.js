// What a search matches, on every page.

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
