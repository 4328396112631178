// Reads what is on the screen.

import assert from "node:assert/strict";

/** The text of each visible element that `selector` finds. */
export function texts(page, selector) {
  return page.$$eval(selector, (all) => all.filter((it) => it.checkVisibility()).map((it) => it.textContent));
}

/** The texts of the parts of each visible element that `selector` finds. */
export function cells(page, selector) {
  return page.$$eval(selector, (all) => all.filter((it) => it.checkVisibility()).map((it) => [...it.children].map((part) => part.textContent)));
}

/** Presses every "Show more" and opens every folded part that is in `inside`. */
export function unfold(page, inside) {
  return page.evaluate(async (selector) => {
    const closed = () => [...document.querySelectorAll(`${selector} :is(.more:not([hidden]), details:not([open]))`)];
    for (let next = closed(); next.length > 0; next = closed()) {
      const toggles = next.filter((it) => it.matches("details")).map((it) => new Promise((done) => it.addEventListener("toggle", done)));
      for (const it of next) (it.querySelector("summary") ?? it).click();
      await Promise.all(toggles);
    }
  }, inside);
}

/** Asserts that on a phone nothing must be scrolled sideways, and that no text is cut. */
export async function assertFitsPhone(page, selector) {
  await page.setViewport({ width: 375, height: 700 });
  const isCut = await page.$$eval(selector, (all) => {
    const edge = document.documentElement.clientWidth;
    const visible = all.filter((it) => it.checkVisibility());
    return visible.map((it) => (it.getBoundingClientRect().right > edge || it.scrollWidth > it.clientWidth + 1) && it.textContent);
  });
  assert.ok(isCut.length > 0);
  assert.deepEqual(isCut.filter(Boolean), []);
}
