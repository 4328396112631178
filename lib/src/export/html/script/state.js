// What the reader has chosen. All of it is in the URL's fragment, and the page is drawn from that
// alone, so Back, Forward, a reload and a pasted link all show the same.

/** The views of the flame graph besides the default, which is top down. */
const OTHER_VIEWS = ["inverted", "function"];

/** The fields of the state. An empty one has its default, and is left out of the URL. */
const DEFAULT_STATE = {
  metric: "",
  search: "",
  /** The key of a column, after a minus sign if its order is reversed. */
  sort: "",
  function: "",
  /** One of `OTHER_VIEWS`. */
  view: "",
  /** The steps from the root of the graph to the flame that fills its width, with dots between. */
  zoom: "",
  module: "",
  group: "",
  thread: "",
  /** The number of a dump of the series, from 1. */
  dump: "",
};

/** @typedef {typeof DEFAULT_STATE} State */

let state = stateOfUrl();

/** @returns {State} */
function stateOfUrl() {
  const fields = new URLSearchParams(location.hash.slice(1));
  if (!OTHER_VIEWS.includes(fields.get("view") ?? "")) fields.delete("view");
  const entries = Object.keys(DEFAULT_STATE).map((key) => [key, fields.get(key) ?? ""]);
  return Object.fromEntries(entries);
}

/**
 * Changes the state, as a new step of the browser's history unless it `replaces` the last.
 * @param {Partial<State>} changes
 */
function navigate(changes, { replaces = false } = {}) {
  const fields = Object.entries({ ...state, ...changes }).filter(([, value]) => value !== "");
  const url = new URL(`#${new URLSearchParams(fields)}`, location.href);
  if (url.hash === location.hash) return;
  if (replaces) history.replaceState({ ...history.state }, "", url);
  else history.pushState({ ...history.state }, "", url);
  followUrl();
}

function followUrl() {
  state = stateOfUrl();
  draw();
}

/** The position of the earlier dump that is shown, or -1 if the report's own profile is. */
function shownDump() {
  const dump = Number(state.dump) - 1;
  const points = data.charts[data.metric]?.points ?? [];
  return dump in points && dump < points.length - 1 ? dump : -1;
}

/** The position of the metric that is shown. */
function shownMetric() {
  const metric = data.metrics.findIndex(({ name }) => name === state.metric);
  return metric < 0 ? data.metric : metric;
}

/** The position of the chosen function's name, or -1. */
const chosenFunction = whenChanged(
  () => state.function,
  () => (state.function ? data.names.findIndex((text, name) => text === state.function && isFunction(name)) : -1),
);

/** For each name, 1 if the search matches it. With no search, it matches none. */
const searchMatches = whenChanged(
  () => state.search,
  () => {
    if (state.search.trim() === "") return new Uint8Array(data.names.length);
    const matches = matcherOf(state.search);
    return Uint8Array.from(data.names, (name) => Number(matches(name)));
  },
);

/**
 * Shows a function: its details, and a graph with its callers above it and its callees below.
 * @param {string} name
 */
function chooseFunction(name) {
  navigate({ function: name, view: "function", zoom: "" });
}
