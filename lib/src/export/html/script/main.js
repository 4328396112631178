// The summary, the search and the keys; then everything starts.

const searchBox = /** @type {HTMLInputElement} */ (byId("search"));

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
    byId("warnings").replaceChildren();
    appendAll(byId("warnings"), warnings.map((text) => element("li", "", data.texts[text])));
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

function drawHeader() {
  const { program } = data.leaks ?? data;
  const source = data.leaks?.source ?? data.title;
  const subject = program ? `${program} (${source})` : source;
  const title = data.leaks ? `Leaks in ${subject}` : subject;
  document.title = `${title} · gmonfix`;
  byId("title").textContent = title;
  byId("conclusion").textContent = data.leaks?.conclusion ?? "";
  if (data.gate) byId("gate").textContent = `The gate's result is "${data.gate.result}": ${data.gate.reason}.`;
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

function startKeys() {
  document.addEventListener("keydown", (event) => {
    if (event.key === "Escape") undoNarrowestChoice();
    else if (event.key === "/" && event.target !== searchBox) searchBox.focus();
    else return;
    event.preventDefault();
  });
}

startTheme();
drawHeader();
if (data.leaks) startLeaks(data.leaks);
startSearch();
startKeys();
startFlames();
addEventListener("popstate", () => {
  followUrl();
  scrollToLinkedFunction();
});
addEventListener("resize", draw);
draw();
scrollToLinkedFunction();
