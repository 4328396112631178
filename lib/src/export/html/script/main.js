// The summary, the search and the keys; then everything starts.

const searchBox = /** @type {HTMLInputElement} */ (byId("search"));

/** Draws whatever depends on the state. Each part keeps what has not changed. */
function draw() {
  if (searchBox.value !== state.search) searchBox.value = state.search;
  drawLeaks();
  drawMetrics();
  drawSeries();
  drawPolicy();
  drawFilter();
  drawViews();
  drawFlames();
  drawPlaces();
  drawTable();
  drawDetails();
  fitNames();
}

function drawMetrics() {
  const choices = data.metrics.map((metric, position) => ({
    text: `${metric.name} ${costText(metric.total - (metric.old ?? 0), metric)}`,
    isPressed: position === shownMetric(),
    // An earlier dump has only the metric of the series.
    action: () => navigate({ metric: metric.name, dump: "", zoom: "" }),
  }));
  drawChoices(byId("metrics"), choices);
  const { name, total, old } = data.metrics[shownMetric()];
  if (old === null || data.leaks) return;
  const share = old > 0 ? ` (${percentText(total - old, old)})` : "";
  byId("conclusion").textContent = `${name} went from ${valueText(old)} to ${valueText(total)}${share}.`;
}

function drawHeader() {
  const { program } = data.leaks ?? data;
  const source = data.leaks?.source ?? data.title;
  const subject = program ? `${program} (${source})` : source;
  const title = data.leaks ? `Leaks in ${subject}` : subject;
  document.title = `${title} · gmonfix`;
  byId("title").textContent = title;
  byId("conclusion").textContent = data.leaks?.conclusion ?? "";
  for (const warning of data.warnings) byId("warnings").append(element("li", "", warning));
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

/** Undoes the narrowest choice: the zoom, then the function and the search, then the group and the dump. */
function undoNarrowestChoice() {
  if (state.zoom) navigate({ zoom: "" });
  else if (state.function || state.search) {
    navigate({ function: "", search: "", view: state.view === "function" ? "" : state.view });
  } else navigate({ group: "", dump: "" });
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
addEventListener("popstate", followUrl);
addEventListener("resize", draw);
draw();
