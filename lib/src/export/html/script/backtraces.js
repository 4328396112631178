// The page of a process's backtraces, as `backtraces.rs` writes it. The search is in the URL's fragment.

/**
 * @typedef {object} BacktraceFrame
 * @property {number} depth
 * @property {string} address
 * @property {string | null} module
 * @property {string} name
 * @property {string | null} file
 * @property {number | null} line
 * @property {boolean} inlined
 * @property {boolean} guessed
 */

/**
 * @typedef {object} Backtrace
 * @property {string} heading
 * @property {boolean} has_crashed
 * @property {string[]} threads
 * @property {boolean} has_unlisted_threads
 * @property {(BacktraceFrame | string)[]} rows A text stands for frames that are not shown.
 * @property {string | null} stopped
 */

/**
 * @typedef {object} Backtraces
 * @property {string} source
 * @property {string | null} program
 * @property {string} conclusion
 * @property {{site: BacktraceFrame | null, message: string | null} | null} crash
 * @property {{path: string, build_id: string | null}[]} missing
 * @property {string[]} warnings
 * @property {Backtrace[]} stacks
 * @property {number} omitted_stacks
 */

/** About how many lines of stacks are drawn before more are asked for. */
const FIRST_STACK_ROWS = 1000;

/** @type {Backtraces} */
const backtraces = jsonIn("data");

/**
 * Where a frame is: its line or else its module, unless its name says that.
 * @param {BacktraceFrame} frame
 */
function placeOfFrame({ name, file, line, module }) {
  if (file !== null && line !== null) return `at ${file}:${line}`;
  const binary = module?.split(/[\\/]/).pop();
  return binary && !name.startsWith(binary) ? `in ${binary}` : "";
}

/**
 * All of a row that a search looks in.
 * @param {BacktraceFrame | string} row
 */
function textOfFrame(row) {
  return typeof row === "string" ? "" : `${row.name} ${placeOfFrame(row)} ${row.module ?? ""}`;
}

/** @param {BacktraceFrame | string} row */
function frameItem(row) {
  if (typeof row === "string") return element("li", "gap hint", `… ${row}`);
  const text = element("span", "", element("span", "function", row.name), " ", element("span", "hint", placeOfFrame(row)));
  if (row.inlined) text.append(" ", element("span", "tag", "inlined"));
  if (row.guessed) text.append(" ", element("span", "tag guessed", "guessed"));
  const item = element("li", "", element("span", "hint", `#${row.depth}`), " ", text);
  item.title = row.module ? `${row.address} in ${row.module}` : row.address;
  return item;
}

/**
 * @param {Backtrace} stack
 * @param {((text: string) => boolean) | null} matches The search, if there is one.
 */
function backtraceSection({ heading, has_crashed: hasCrashed, threads, has_unlisted_threads: hasUnlistedThreads, rows, stopped }, matches) {
  const frames = rows.map((row) => (typeof row === "string" ? null : row));
  const items = rows.map(frameItem);
  rows.forEach((row, position) => items[position].classList.toggle("found", matches?.(textOfFrame(row)) ?? false));
  const site = hasCrashed ? backtraces.crash?.site : null;
  if (site) items[frames.findIndex((it) => it?.address === site.address && it.name === site.name)]?.classList.add("site");

  const made = section(heading, element("ul", "frames", ...items), element("p", "stopped", stopped ?? ""));
  if (frames.some((frame) => frame?.guessed)) {
    made.append(element("p", "hint", "A guessed frame was found from code whose binary is not at hand. Frames before it may be lacking, and it may be wrong."));
  }
  if (hasUnlistedThreads) {
    made.append(element("details", "", element("summary", "hint", "All of the threads"), element("p", "", threads.join(", "))));
  }
  made.classList.toggle("crashed", hasCrashed);
  return made;
}

function drawBacktraces() {
  const search = new URLSearchParams(location.hash.slice(1)).get("search") ?? "";
  if (searchBox.value !== search) searchBox.value = search;
  const { stacks } = backtraces;
  const matches = search.trim() ? matcherOf(search) : null;
  const found = matches ? stacks.filter(({ threads, rows }) => threads.some(matches) || rows.map(textOfFrame).some(matches)) : stacks;
  const [some, all] = [found, stacks].map(({ length }) => wholeNumbers.format(length));
  byId("found").textContent = matches ? `The search matches ${some} of ${all} stack${stacks.length === 1 ? "" : "s"}.` : "";
  byId("stacks").replaceChildren();
  let firstCount = 0;
  for (let lines = 0; firstCount < found.length && lines < FIRST_STACK_ROWS; firstCount++) lines += 1 + found[firstCount].rows.length;
  appendFirst(byId("stacks"), "stacks", found, (stack) => backtraceSection(stack, matches), firstCount);
}

/** Draws what no search changes: the conclusion, the warnings, the last message and the missing binaries. */
function drawCauses() {
  const { source, program, conclusion, warnings, crash, missing, omitted_stacks: omitted } = backtraces;
  drawTitle("Stacks of ", program, source);
  byId("conclusion").textContent = conclusion;
  listWarnings(warnings);
  if (crash?.message) byId("causes").append(section("Its last message", element("p", "message", crash.message)));
  if (missing.length > 0) {
    const list = element("ul", "");
    appendAll(list, missing.map(({ path, build_id: id }) => element("li", "", path, element("span", "hint", id ? `, whose build ID is ${id}` : ""))));
    byId("causes").append(section("Missing binaries", list));
  }
  if (omitted > 0) byId("omitted").textContent = `This page has no room for ${wholeNumbers.format(omitted)} more of the stacks; the JSON has all.`;
}

/** @param {string} search */
function searchFrames(search) {
  const fields = new URLSearchParams(location.hash.slice(1));
  if (search) fields.set("search", search);
  else fields.delete("search");
  history.replaceState(null, "", new URL(`#${fields}`, location.href));
  drawBacktraces();
}

startTheme();
drawCauses();
drawBacktraces();
searchBox.addEventListener("input", () => searchFrames(searchBox.value));
addEventListener("popstate", drawBacktraces);
startKeys(() => searchFrames(""));
