// The summary, the search and the theme; then everything starts.

/** In lower case. */
let query = "";

/** @param {number} index A position in `data.names`. */
function isMatch(index) {
  return query === "" || data.names[index].toLowerCase().includes(query);
}

function drawSummary() {
  document.title = `${data.title} · gmonfix`;
  byId("title").textContent = data.title;
  for (const [metric, total] of data.totals) {
    byId("totals").append(element("div", "", element("dt", "", metric), element("dd", "", total)));
  }
  for (const warning of data.warnings) byId("warnings").append(element("li", "", warning));
  for (const note of data.notes) byId("notes").append(element("li", "", note));
}

function startSearch() {
  const search = /** @type {HTMLInputElement} */ (byId("search"));
  search.addEventListener("input", () => {
    query = search.value.trim().toLowerCase();
    drawTable();
    drawFlames();
  });
  search.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || list.matching.length === 0) return;
    event.preventDefault();
    choose(list.matching[0]);
    functionTable.tBodies[0].querySelector("button")?.focus();
  });
  document.addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target === search) return;
    event.preventDefault();
    search.focus();
  });
}

function startTheme() {
  const dark = matchMedia("(prefers-color-scheme: dark)");
  const { dataset } = document.documentElement;
  /** @param {boolean} isDark */
  const set = (isDark) => (dataset.theme = isDark ? "dark" : "light");
  set(dark.matches);
  dark.addEventListener("change", () => set(dark.matches));
  byId("theme").addEventListener("click", () => set(dataset.theme !== "dark"));
}

startTheme();
drawSummary();
startSearch();
startTable();
startFlames();
if (data.series) drawSeries(data.series);
if (data.policy) drawPolicy(data.policy);
drawTable();
drawFlames();
startDetails();
