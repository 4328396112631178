// Cost by the place in the source, and by module.

const FIRST_PLACES = 8;
/** How many functions have their source open at first. */
const OPEN_LISTINGS = 3;

/** The sites in the user's own code, unless they would only repeat the table of functions. */
function sitesSection() {
  const metric = shownMetric();
  const sites = data.sites.filter(({ total }) => total[metric] !== 0);
  // With no lines, and with stacks of at most a group and a function, each site is a function.
  const saysMore = sites.some(({ place }) => place) || data.stacks.depth.some((depth) => depth > 2);
  if (sites.length === 0 || !saysMore || selection().isPart) return [];
  sites.sort((one, other) => Math.abs(other.total[metric]) - Math.abs(one.total[metric]));
  /** @param {Site} site */
  const rowOf = ({ name, place, host, isInlined, total, old }) => {
    const cells = costCells(total[metric], old[metric]);
    const prefix = place ? `${place} ` : "";
    if (host === null) return element("tr", "", nameCell(prefix + name), ...cells);
    // An inlined function is in no stack, so its site leads to the function that is.
    return functionRow(host, cells, isInlined ? `${prefix}${name}, inlined in ` : prefix);
  };
  return [section("Sites in your code", table(["Site", ...costHeadings("Total")], sites, rowOf, FIRST_PLACES))];
}

/** The own cost of each module's functions, unless all of it is in one. */
function modulesSection() {
  const { own, oldOwn, listed } = functionCosts();
  const { module, oldModule, paths } = data.functions;
  /** @type {Map<string, {cost: number, old: number}>} */
  const sums = new Map();
  /** @type {(path: number, cost: number, old: number) => void} */
  const add = (path, cost, old) => {
    const key = paths[path] || "(no module)";
    const sum = sums.get(key) ?? { cost: 0, old: 0 };
    sums.set(key, { cost: sum.cost + cost, old: sum.old + old });
  };
  for (const name of listed.filter((name) => own[name] || oldOwn[name])) {
    const old = oldOwn[name] ?? 0;
    if (old === 0 || oldModule[name] === module[name]) {
      add(module[name], own[name], old);
    } else {
      // The function has moved, and its old cost stays with the module that it left.
      add(oldModule[name], -old, old);
      add(module[name], old + own[name], 0);
    }
  }
  if (sums.size < 2) return [];
  const modules = [...sums].sort(([, one], [, other]) => Math.abs(other.cost) - Math.abs(one.cost));
  /** @param {(typeof modules)[number]} entry */
  const rowOf = ([name, { cost, old }]) => element("tr", "", nameCell(name), ...costCells(cost, old));
  return [section("Modules", table(["Module", ...costHeadings("Self")], modules, rowOf, FIRST_PLACES))];
}

/** @param {Listing} listing */
function sourceTable({ lines }) {
  const metric = shownMetric();
  /** @param {Listing["lines"][number]} line */
  const rowOf = ({ number, text, own, total }) => {
    const [, share] = valueAndShareCells(total[metric] || null);
    const costs = [own, total].map((values) => cell(values[metric] ? costText(values[metric]) : ""));
    return element("tr", "", element("td", "hint", String(number)), ...costs, share, element("td", "code", text));
  };
  const made = table(["Line", "Self", "Total", "%", "Source"], lines, rowOf, Infinity);
  made.querySelector("th")?.classList.remove("name");
  return made;
}

/**
 * A function's source, which is drawn once it is opened.
 * @param {Listing} listing
 * @param {number} rank
 */
function foldedListing(listing, rank) {
  const heading = `${listing.name} in ${listing.file}: ${costText(listing.total[shownMetric()])}`;
  const folded = element("details", "", element("summary", "", heading));
  folded.addEventListener("toggle", () => folded.append(sourceTable(listing)), { once: true });
  folded.open = rank < OPEN_LISTINGS;
  return folded;
}

const drawPlaces = whenChanged(selectionKey, () => {
  byId("places").replaceChildren(...sitesSection(), ...modulesSection());
  // Two tables of old and new costs side by side would have no room for names.
  byId("places").className = data.isDifference ? "parts" : "pair";
  const source = byId("source");
  source.hidden = data.listings.length === 0 || selection().isPart;
  source.replaceChildren(element("h2", "", "Source"));
  data.listings.forEach((listing, rank) => source.append(foldedListing(listing, rank)));
});
