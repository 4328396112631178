// The light and the dark theme, which every kind of page has.

/**
 * Stores `theme` if it is given, and returns the one that is stored. A browser may forbid both.
 * @param {string} [theme]
 */
function storedTheme(theme) {
  try {
    if (theme) localStorage.setItem("gmonfix theme", theme);
    return localStorage.getItem("gmonfix theme");
  } catch {
    return theme;
  }
}

function startTheme() {
  const dark = matchMedia("(prefers-color-scheme: dark)");
  const { dataset } = document.documentElement;
  /** @param {string} [chosen] */
  const set = (chosen) => (dataset.theme = storedTheme(chosen) ?? (dark.matches ? "dark" : "light"));
  set();
  dark.addEventListener("change", () => set());
  byId("theme").addEventListener("click", () => set(dataset.theme === "dark" ? "light" : "dark"));
}
