// The summary, the search and the keys; then everything starts.

/** Draws whatever depends on the state. Each part keeps what has not changed. */
function draw() {
  if (searchBox.value !== state.search) searchBox.value = state.search;
  drawWarnings();
  drawLeaks();
  drawMetrics();
  drawSeries();
  drawPolicy();
  drawThreads();
  drawFilter();
  drawViews();
  drawFlames();
  drawPlaces();
  drawTable();
  drawDetails();
  fitNames();
}

const drawWarnings = whenChanged(
  () => [shownDump(), shownMetric()],
  () => {
    // The warnings of a leak scan are of the scan, in whatever metric its graph is drawn.
    const warnings = (findView() ?? firstView()).warnings[data.leaks ? data.metric : shownMetric()];
    listWarnings(warnings.map((text) => data.texts[text]));
  },
);

function drawMetrics() {
  const shown = chosenView();
  const choices = data.metrics.map((metric, position) => ({
    text: shown ? `${metric.name} ${markedText(figureOf(shown.total, 0, position), metric)}` : metric.name,
    isPressed: position === shownMetric(),
    action: () => navigate({ metric: metric.name, zoom: "" }),
  }));
  drawChoices(byId("metrics"), choices);
  if (data.leaks) return;
  // A comparison's headline is of the chosen part, and a recording's is of the whole.
  const headline = (data.isDifference ? shown : findView())?.headlines[shownMetric()];
  byId("conclusion").textContent = headline ? `${headline}.` : "";
}

const GATE_RESULTS = { passed: "The check passed", failed: "The check failed", undecided: "The check cannot be decided" };

/** @param {Gate | null} gate */
function gateText(gate) {
  return gate ? `${GATE_RESULTS[gate.result]}: ${gate.reason}.` : "";
}

function drawHeader() {
  const { program } = data.leaks ?? data;
  drawTitle(data.leaks ? "Leaks in " : "", program, data.leaks?.source ?? data.title);
  byId("conclusion").textContent = data.leaks?.conclusion ?? "";
  byId("gate").textContent = gateText(data.gate);
  if (data.filters.length) byId("filters").textContent = `Filtered: ${data.filters.join("; ")}.`;
  for (const note of data.notes) byId("notes").append(element("li", "", note));
}

function startSearch() {
  // One search is one step of the history, however many keys it takes.
  let isTyping = false;
  searchBox.addEventListener("input", () => {
    const view = searchBox.value.trim() ? "function" : "";
    navigate({ search: searchBox.value, function: "", view, zoom: "" }, { replaces: isTyping });
    isTyping = true;
  });
  searchBox.addEventListener("blur", () => (isTyping = false));
  addEventListener("popstate", () => (isTyping = false));
  searchBox.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || listedFunctions().length === 0) return;
    event.preventDefault();
    chooseFunction(data.names[listedFunctions()[0]]);
    /** @type {HTMLElement} */ (byId("functions").querySelector("tbody button")).focus();
  });
}

/** Undoes the narrowest choice: the zoom, the function and the search, each filter, the direction, and the order. */
function undoNarrowestChoice() {
  if (state.zoom) navigate({ zoom: "" });
  else if (state.function || state.search) {
    navigate({ function: "", search: "", view: state.view === "function" ? "" : state.view });
  } else if (state.module) navigate({ module: "" });
  else if (state.group || state.thread || state.dump) navigate({ group: "", thread: "", dump: "" });
  else navigate(state.view ? { view: "" } : { sort: "" });
}

/** Goes to the function of a link that came from outside. The page's own steps of the history have a state. */
function scrollToLinkedFunction() {
  if (history.state !== null) return;
  history.replaceState({}, "");
  if (chosenFunction() < 0) return;
  (byId("functions").querySelector('tr[aria-current="true"]') ?? details).scrollIntoView({ block: "center" });
}

startTheme();
drawHeader();
if (data.leaks) startLeaks(data.leaks);
startSearch();
startKeys(undoNarrowestChoice);
startFlames();
addEventListener("popstate", () => {
  followUrl();
  scrollToLinkedFunction();
});
addEventListener("resize", draw);
draw();
scrollToLinkedFunction();
