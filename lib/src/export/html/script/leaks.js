// The answer of a leak scan, as `leaks/page.rs` writes it: growth, verdicts, groups, owners and processes.

/** @typedef {{blocks: number, bytes: number}} Tally */
/** @typedef {Tally & {name: string}} Owner */
/** @typedef {Owner & {verdict: string, stack: string[], own_frames: {start: number, end: number}}} Growth */
/** @typedef {Growth & {retained_bytes: number, example: string, type: string | null}} LeakGroup */
/** @typedef {Owner & {children: Retained[]}} Retained */
/** @typedef {{name: string, used: Tally, free: Tally, reserved: number, threads?: number[]}} Pool */

/**
 * The first rows of a list, and how many it has.
 * @template Row
 * @typedef {{rows: Row[], count: number}} FirstRows
 */

/**
 * @typedef {object} ScannedProcess
 * @property {string} source
 * @property {string} conclusion
 * @property {Tally} lost
 * @property {Record<"resident" | "live" | "free" | "other" | "returnable", number>} memory
 * @property {{name: string, bytes: number}[]} other
 * @property {string | null} release_call
 * @property {Pool[]} pools
 * @property {FirstRows<Owner>} owners
 * @property {string | null} owner_advice
 * @property {string | null} stack_advice
 * @property {string} statistics
 */

/**
 * @typedef {object} Leaks
 * @property {string} source
 * @property {string | null} program
 * @property {string} conclusion
 * @property {Gate | null} gate
 * @property {Record<string, Tally>} summary
 * @property {Tally} suppressed
 * @property {boolean} may_hide_leaks
 * @property {FirstRows<LeakGroup> | null} groups A filtered report takes their place.
 * @property {Retained[] | null} retained
 * @property {FirstRows<Owner> | null} owner_growth
 * @property {FirstRows<Growth> | null} growth
 * @property {FirstRows<ScannedProcess>} processes
 */

const FIRST_GROUPS = 10;
const FIRST_OWNERS = 10;

/** What each verdict means, the worst first. */
const VERDICTS = {
  definite: "lost: no pointer leads to it",
  indirect: "lost: only lost blocks lead to it",
  possible: "perhaps lost: only pointers into its middle lead to it, or memory is missing",
  reachable: "not lost: the program can still reach it",
  suppressed: "lost, and matched by a suppression",
};

/** The parts that follow the flame graph. */
const afterGraph = element("div", "parts");

/** @param {Leaks} leaks */
function verdictSection({ summary, suppressed }) {
  /** @type {Record<string, Tally>} */
  const tallies = suppressed.blocks > 0 ? { ...summary, suppressed } : summary;
  const verdicts = Object.entries(VERDICTS).filter(([verdict]) => verdict in tallies);
  return section("Verdicts", scanTable(["Verdict", "Bytes", "Blocks"], verdicts, ([verdict, meaning]) => ({
    name: element("div", "", element("b", "", verdict), " ", element("span", "hint", meaning)),
    cells: tallyCells(tallies[verdict]),
  })));
}

/** @param {Leaks} leaks */
function groupSection({ groups, processes, suppressed, may_hide_leaks: mayHideLeaks }) {
  if (!groups) return section("Leaks", element("p", "", "A filter is set. The graph and its tables have the blocks that it keeps."));
  if (groups.count === 0) {
    const clean = suppressed.blocks > 0 ? "Nothing leaked, beyond what is suppressed." : "Nothing leaked.";
    return section("Leaks", element("p", "", mayHideLeaks ? "No leak was found in what could be read." : clean));
  }
  const { found, hint } = searched(groups, ({ name, type, verdict, stack }) => [name, type ?? "", verdict, ...stack]);
  /** @param {LeakGroup} group */
  const partsOf = (group) => ({
    name: group.type && group.type !== group.name ? `${group.name} (${group.type})` : group.name,
    cells: [...tallyCells(group), element("td", "", group.verdict), exactCell(group.retained_bytes, " B"), element("td", "", group.example)],
    beneath: stackList(group),
  });
  const rows = scanTable(["Group", "Bytes", "Blocks", "Verdict", "Keeps alive", "Example"], found, partsOf, FIRST_GROUPS);
  return section("Leaks", rows, hint, element("p", "hint", processes.rows[0].stack_advice ?? ""));
}

/**
 * @param {string} heading
 * @param {FirstRows<Owner> | null} owners
 * @param {boolean} isChange
 */
function ownerSections(heading, owners, isChange) {
  if (!owners?.count) return [];
  const { found, hint } = searched(owners, ({ name }) => [name]);
  /** @param {Owner} owner */
  const partsOf = (owner) => ({ name: owner.name, cells: tallyCells(owner, isChange) });
  return [section(heading, scanTable(["Held by", "Bytes", "Blocks"], found, partsOf, FIRST_OWNERS), hint)];
}

/** @param {Leaks} leaks */
function growthSections({ growth, owner_growth: ofOwners }) {
  if (!growth) return [];
  const byOwner = ownerSections("Change since the baseline, by owner", ofOwners, true);
  const heading = "Change since the baseline";
  if (growth.count === 0) return [...byOwner, section(heading, element("p", "", "Nothing has changed."))];
  const { found, hint } = searched(growth, ({ name, verdict, stack }) => [name, verdict, ...stack]);
  /** @param {Growth} change */
  const partsOf = (change) => ({
    name: change.name,
    cells: [...tallyCells(change, true), element("td", "", change.verdict)],
    beneath: stackList(change),
  });
  return [...byOwner, section(heading, scanTable(["Group", "Bytes", "Blocks", "Verdict"], found, partsOf, FIRST_GROUPS), hint)];
}

/**
 * The largest owners or, if there is one, the tree of what they retain.
 * @param {ScannedProcess} process
 * @param {Retained[] | null} retained
 */
function ownershipSections({ owners, owner_advice: advice }, retained) {
  const sections = retained?.length ? [retainedSection(retained)] : ownerSections("Owners of the rest", owners, false);
  sections[0]?.append(element("p", "hint", advice ?? ""));
  return sections;
}

/** @param {ScannedProcess} process */
function statisticsList({ statistics }) {
  return element("ul", "hint", ...statistics.trim().split("\n").map((line) => element("li", "", line)));
}

/**
 * What each process of a command has lost. The rest of its answer is drawn once that is opened.
 * @param {FirstRows<ScannedProcess>} processes
 */
function processSection(processes) {
  /** @param {ScannedProcess} process */
  const partsOf = (process) => {
    const folded = element("details", "process", element("summary", "hint", process.conclusion));
    const parts = () => [memorySection(process), ...ownershipSections(process, null), ...arenaSections(process), statisticsList(process)];
    folded.addEventListener("toggle", () => folded.append(element("div", "parts", ...parts())), { once: true });
    return { name: process.source, cells: tallyCells(process.lost), beneath: folded };
  };
  const { found, hint } = searched(processes, ({ source, owners }) => [source, ...owners.rows.map(({ name }) => name)]);
  return section("Processes", scanTable(["Lost in", "Bytes", "Blocks"], found, partsOf, FIRST_OWNERS), hint);
}

const drawLeaks = whenChanged(
  () => state.search,
  () => {
    const { leaks } = data;
    if (!leaks) return;
    const { gate, groups, processes, retained } = leaks;
    const only = processes.count === 1 ? processes.rows[0] : null;
    const ownership = only ? ownershipSections(only, retained) : [processSection(processes)];
    // A filtered graph takes the place of the groups, and so comes before the owners.
    byId("leaks").replaceChildren(
      element("p", `gate ${gate?.result}`, gateText(gate)),
      ...growthSections(leaks),
      element("div", "pair", verdictSection(leaks), ...(only ? [memorySection(only)] : [])),
      groupSection(leaks),
      ...(groups ? ownership : []),
    );
    afterGraph.replaceChildren(...(groups ? [] : ownership), ...(only ? [...arenaSections(only), statisticsList(only)] : []));
  },
);

/**
 * Fits the parts of a report's page to a scan.
 * @param {Leaks} leaks
 */
function startLeaks({ groups, growth, retained }) {
  byId("profile").after(afterGraph);
  byId("profile").hidden = firstView().stacks.depth.length === 0;
  byId("flames-heading").textContent = retained ? "Flame graph of ownership" : "Flame graph of the groups";
  // A table of functions would repeat the groups that have no stacks, or add up the fields of different owners.
  const hasStacks = [...(groups?.rows ?? []), ...(growth?.rows ?? [])].some(({ stack }) => stack.length > 0);
  byId("columns").hidden = Boolean(retained || (groups && !hasStacks));
  byId("places").hidden = groups !== null;
  searchBox.placeholder = "Search leaks and owners (/)";
  searchBox.ariaLabel = "Search leaks and owners";
}
