// The tree of what each owner keeps alive.

const FIRST_RETAINED = 8;

/**
 * A row of the tree with the names of the rows below it that hold the same blocks, which share its line
 * as in the text.
 * @param {Retained} row
 */
function joinedRow({ name, blocks, bytes, children }) {
  const names = [name];
  while (children.length === 1 && children[0].blocks === blocks) {
    names.push(children[0].name);
    children = children[0].children;
  }
  return { names, blocks, bytes, children };
}

/**
 * @param {"p" | "summary"} tag
 * @param {string[]} texts The name, the bytes and the blocks.
 */
function retainedLine(tag, texts) {
  return element(tag, "line", ...texts.map((text) => element("span", "", text)));
}

/**
 * Adds those of `rows` to `parent` that have a name which `matches`, or lead to one. The way to each such
 * name is open and, if `opensLargest`, so is the way to the most memory.
 * @param {HTMLElement} parent
 * @param {Retained[]} rows
 * @param {(name: string) => boolean} matches
 * @param {boolean} opensLargest
 */
function appendRetained(parent, rows, matches, opensLargest, depth = 0) {
  /** @type {(row: Retained) => boolean} */
  const leadsToMatch = (row) => matches(row.name) || row.children.some(leadsToMatch);
  const found = rows.filter(leadsToMatch);
  /** @param {Retained} row */
  const drawRow = (row) => {
    const { names, bytes, blocks, children } = joinedRow(row);
    const line = retainedLine(children.length ? "summary" : "p", [names.join(" → "), `${exactText(bytes)} B`, exactText(blocks)]);
    line.style.setProperty("--depth", String(depth));
    if (children.length === 0) return line;
    const folded = element("details", "", line);
    const isLargest = opensLargest && row === found[0];
    // All that a match holds is shown.
    const isMatch = names.some(matches);
    const drawChildren = () => appendRetained(folded, children, isMatch ? () => true : matches, isLargest, depth + 1);
    folded.open = isLargest || !isMatch;
    if (folded.open) drawChildren();
    else folded.addEventListener("toggle", drawChildren, { once: true });
    return folded;
  };
  if (found.length === 0) parent.append(element("p", "hint", "Nothing matches."));
  appendFirst(parent, `owners from ${rows[0]?.name} at depth ${depth}`, found, drawRow, FIRST_RETAINED);
}

/** @param {Retained[]} tops */
function retainedSection(tops) {
  const headings = retainedLine("p", ["Retained by", "Bytes", "Blocks"]);
  headings.classList.add("hint", "headings");
  const tree = element("div", "owner-tree", headings);
  // Each line is laid out alone, so the columns take their widths from the largest figures.
  const widest = (/** @type {"bytes" | "blocks"} */ field) => exactText(tops.reduce((most, top) => Math.max(most, top[field]), 0)).length;
  tree.style.cssText = `--bytes: ${widest("bytes") + 2}ch; --blocks: ${widest("blocks")}ch`;
  appendRetained(tree, tops, matcherOf(state.search), true);
  return section("What each owner keeps alive", tree);
}
