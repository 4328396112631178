// The light and the dark theme, which every kind of page has.

function startTheme() {
  const dark = matchMedia("(prefers-color-scheme: dark)");
  const { dataset } = document.documentElement;
  /** @param {boolean} isDark */
  const set = (isDark) => (dataset.theme = isDark ? "dark" : "light");
  set(dark.matches);
  dark.addEventListener("change", () => set(dark.matches));
  byId("theme").addEventListener("click", () => set(dataset.theme !== "dark"));
}
