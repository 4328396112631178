// The answer of a leak scan: verdicts, groups with their stacks, owners and growth.

/** @typedef {{blocks: number, bytes: number}} Tally */
/** @typedef {Tally & {name: string}} Owner */
/** @typedef {Owner & {verdict: string, stack: string[], site: string | null}} Growth */
/** @typedef {Growth & {retained_bytes: number, example: string, type: string | null}} LeakGroup */
/** @typedef {Owner & {children: Retained[]}} Retained */

/**
 * The first rows of a list, and how many it has.
 * @template Row
 * @typedef {{rows: Row[], count: number}} FirstRows
 */

/**
 * @typedef {object} Leaks
 * @property {string} source
 * @property {string | null} program
 * @property {string} conclusion
 * @property {Record<string, Tally>} summary
 * @property {Tally} suppressed
 * @property {boolean} mayHideLeaks
 * @property {FirstRows<LeakGroup>} groups
 * @property {string | null} stackAdvice
 * @property {FirstRows<Owner>} owners
 * @property {string | null} ownerAdvice
 * @property {Retained[] | null} retained
 * @property {FirstRows<Owner> | null} ownerGrowth
 * @property {FirstRows<Growth> | null} growth
 * @property {string} statistics
 */

const FIRST_GROUPS = 10;
const FIRST_OWNERS = 6;
/** How many frames of a stack are shown before the rest is asked for. */
const FIRST_FRAMES = 5;

/** What each verdict means, the worst first. */
const VERDICTS = {
  definite: "lost: no pointer leads to it",
  indirect: "lost: only lost blocks lead to it",
  possible: "perhaps lost: only pointers into its middle lead to it, or memory is missing",
  reachable: "not lost: the program can still reach it",
  suppressed: "lost, and matched by a suppression",
};

/**
 * The cells of bytes and of blocks. They are never rounded, as in the text report.
 * @param {Tally} tally
 */
function tallyCells({ blocks, bytes }, isChange = false) {
  /** @type {(value: number, unit: string) => HTMLElement} */
  const exact = (value, unit) => cell(withSign(wholeNumbers.format(Math.abs(value)) + unit, value, isChange));
  return [exact(bytes, " B"), exact(blocks, "")];
}

/**
 * A section with a table, which says so if the page has only the first rows of the list.
 * @template Row
 * @param {string} heading
 * @param {string[]} headings
 * @param {FirstRows<Row>} list
 * @param {(row: Row) => HTMLElement | HTMLElement[]} rowsOf
 * @param {number} firstCount
 */
function listSection(heading, headings, { rows, count }, rowsOf, firstCount) {
  const shown = wholeNumbers.format(rows.length);
  const all = wholeNumbers.format(count);
  const hint = rows.length < count ? `This page has the first ${shown} of ${all}; the JSON has all.` : "";
  return section(heading, table(headings, rows, rowsOf, firstCount), element("p", "hint", hint));
}

/**
 * The row of a group and, if it has a stack, a row with that, from the user's own site outward.
 * @param {Growth} group
 * @param {string} name
 * @param {HTMLElement[]} cells
 */
function rowsWithStack({ stack, site }, name, cells) {
  const row = element("tr", "", nameCell(name), ...cells);
  if (stack.length === 0) return [row];
  const first = Math.max(stack.indexOf(site ?? ""), 0);
  const frames = stack.map((frame, depth) => element("li", depth === first ? "site" : "", frame));
  const list = element("ul", "stack", ...frames.slice(first, first + FIRST_FRAMES));
  if (frames.length > list.children.length) {
    const whole = element("ul", "stack", ...frames.map((frame) => frame.cloneNode(true)));
    list.append(element("li", "", element("details", "", element("summary", "", `all ${frames.length} frames`), whole)));
  }
  return [row, rowBeneath(row, list)];
}

/** @param {Leaks} leaks */
function verdictSection({ summary, suppressed }) {
  /** @type {Record<string, Tally>} */
  const tallies = suppressed.blocks > 0 ? { ...summary, suppressed } : summary;
  const verdicts = Object.entries(VERDICTS).filter(([verdict]) => verdict in tallies);
  /** @param {[string, string]} entry */
  const rowOf = ([verdict, meaning]) => {
    const name = nameCell(`${verdict}, ${meaning}`, element("b", "", verdict), element("span", "hint", ` ${meaning}`));
    return element("tr", "", name, ...tallyCells(tallies[verdict]));
  };
  return section("Verdicts", table(["Verdict", "Bytes", "Blocks"], verdicts, rowOf));
}

/** @param {Leaks} leaks */
function groupSection({ groups, stackAdvice, suppressed, mayHideLeaks }) {
  if (groups.count === 0) {
    const clean = suppressed.blocks > 0 ? "Nothing leaked, beyond what is suppressed." : "Nothing leaked.";
    return section("Leaks", element("p", "", mayHideLeaks ? "No leak was found in what could be read." : clean));
  }
  /** @param {LeakGroup} group */
  const rowsOf = (group) => {
    const name = group.type && group.type !== group.name ? `${group.name} (${group.type})` : group.name;
    const keeps = cell(`${wholeNumbers.format(group.retained_bytes)} B`);
    return rowsWithStack(group, name, [cell(group.verdict), ...tallyCells(group), keeps, cell(group.example)]);
  };
  const headings = ["Group", "Verdict", "Bytes", "Blocks", "Keeps alive", "Example"];
  const made = listSection("Leaks", headings, groups, rowsOf, FIRST_GROUPS);
  made.append(element("p", "hint", stackAdvice ?? ""));
  return made;
}

/**
 * @param {string} heading
 * @param {FirstRows<Owner> | null} owners
 * @param {boolean} isChange
 * @param {string | null} advice
 */
function ownerSection(heading, owners, isChange, advice = null) {
  if (!owners?.count) return [];
  /** @param {Owner} owner */
  const rowOf = (owner) => element("tr", "", nameCell(owner.name), ...tallyCells(owner, isChange));
  const made = listSection(heading, ["Held by", "Bytes", "Blocks"], owners, rowOf, FIRST_OWNERS);
  made.append(element("p", "hint", advice ?? ""));
  return [made];
}

/** @param {Leaks} leaks */
function growthSection({ growth }) {
  const heading = "Change since the baseline";
  if (!growth) return [];
  if (growth.count === 0) return [section(heading, element("p", "", "Nothing has changed."))];
  /** @param {Growth} change */
  const rowsOf = (change) => rowsWithStack(change, change.name, [cell(change.verdict), ...tallyCells(change, true)]);
  return [listSection(heading, ["Group", "Verdict", "Bytes", "Blocks"], growth, rowsOf, FIRST_GROUPS)];
}

/**
 * One row of the tree of retained memory, whose children are drawn once it is opened.
 * @param {Retained} row
 * @param {boolean} isOpen
 * @returns {HTMLElement}
 */
function retainedRow({ name, blocks, bytes, children }, isOpen) {
  // As in the text, an arrow joins rows that hold the same blocks.
  while (children.length === 1 && children[0].blocks === blocks) {
    name += ` → ${children[0].name}`;
    children = children[0].children;
  }
  const tally = ` ${wholeNumbers.format(bytes)} B in ${wholeNumbers.format(blocks)} block${blocks === 1 ? "" : "s"}`;
  const label = [name, element("span", "hint tally", tally)];
  if (children.length === 0) return element("p", "", ...label);
  const folded = element("details", "", element("summary", "", ...label));
  // The path to the most memory is open from the start.
  const drawChildren = () => appendAll(folded, children.map((child, rank) => retainedRow(child, isOpen && rank === 0)));
  folded.addEventListener("toggle", drawChildren, { once: true });
  folded.open = isOpen;
  return folded;
}

/** @param {Leaks} leaks */
function retainedSection({ retained }) {
  if (!retained) return [];
  const tops = retained.map((row, rank) => retainedRow(row, rank === 0));
  const tree = element("div", "retained", ...tops.slice(0, FIRST_OWNERS));
  if (tops.length > FIRST_OWNERS) {
    const smaller = element("details", "", element("summary", "hint", "smaller owners"));
    appendAll(smaller, tops.slice(FIRST_OWNERS));
    tree.append(smaller);
  }
  return [section("What each owner keeps alive", tree)];
}

/** @param {Leaks} leaks */
function drawLeaks(leaks) {
  byId("leaks").append(
    ...ownerSection("Change since the baseline, by owner", leaks.ownerGrowth, true),
    ...growthSection(leaks),
    element("div", "pair", verdictSection(leaks), ...ownerSection("Owners of the rest", leaks.owners, false, leaks.ownerAdvice)),
    groupSection(leaks),
    ...retainedSection(leaks),
  );
  byId("flames-heading").textContent = leaks.retained ? "Flame graph of ownership" : "Flame graph of the groups";
  if (leaks.retained) byId("functions-heading").textContent = "Owners and fields";
  byId("profile").hidden = data.stacks.depth.length === 0;
  // With no stacks there are no functions, and their table would only repeat the groups.
  const hasStacks = [...leaks.groups.rows, ...(leaks.growth?.rows ?? [])].some(({ stack }) => stack.length > 0);
  byId("columns").hidden = searchBox.hidden = !hasStacks && !leaks.retained;
  // The search acts on the graph and the table, which here are far below the top of the page.
  byId("views").after(searchBox);
  if (leaks.retained) searchBox.placeholder = searchBox.ariaLabel = "Search owners and fields";
  byId("notes").append(...leaks.statistics.trim().split("\n").map((line) => element("li", "", line)));
}
