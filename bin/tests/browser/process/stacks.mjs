// The checks of the pages of `stacks`: a title, the pages, and a function of one page and its JSON.

import assert from "node:assert/strict";

import { assertFitsPhone, texts } from "./screen.mjs";

/** The heading, the frames and the reason for an early end of each stack on the screen. */
function stacksOf(page) {
  return page.$$eval("#stacks section", (all) => all.map((stack) => ({
    heading: stack.querySelector("h2").textContent,
    stopped: stack.querySelector(".stopped").textContent || null,
    frames: [...stack.querySelectorAll("li:not(.gap)")].map((item) => ({
      depth: Number(item.firstChild.textContent.slice(1)),
      name: item.querySelector(".function").textContent,
      text: item.textContent,
      tags: [...item.querySelectorAll(".tag")].map((tag) => tag.textContent),
    })),
  })));
}

export const STACK_CHECKS = [
  ["each thread has the JSON's frames and marks, and is whole on a phone", ["guessed", "minidump", "assertion", "overflow"], async (page, json) => {
    const { source, crash, threads, missing, warnings } = json;
    assert.ok((await texts(page, "#conclusion"))[0].startsWith(`${source} crashed with ${crash.signal}`));
    assert.deepEqual(await texts(page, ".message"), crash.message ? [crash.message] : []);
    assert.deepEqual(await texts(page, ".site .function"), [crash.site.name]);
    assert.equal((await texts(page, "#warnings li")).length, warnings.length);
    const binaries = missing.map(({ path, build_id: id }) => `${path}, whose build ID is ${id}`);
    assert.deepEqual(await texts(page, '[aria-label="Missing binaries"] li'), binaries);
    const stacks = await stacksOf(page);
    assert.equal(stacks[0].heading, `thread ${crash.thread}, which crashed`);
    for (const thread of threads) {
      const { frames, stopped } = stacks.find(({ heading }) => new RegExp(` ${thread.id}\\b`).test(heading));
      assert.equal(stopped, thread.stopped);
      assert.equal(frames.at(-1).depth, thread.frames.length - 1);
      for (const { depth, name, text, tags } of frames) {
        const frame = thread.frames[depth];
        assert.deepEqual([name, tags], [frame.name, ["inlined", "guessed"].filter((mark) => frame[mark])]);
        assert.ok(frame.line === null || text.includes(`${frame.file}:${frame.line}`), text);
      }
    }
    await assertFitsPhone(page, "main li, main p, h1, h2");
  }],

  ["a recursion and the threads that wait are shown once, and a search finds those", ["overflow"], async (page, { threads }) => {
    assert.match((await texts(page, ".gap")).join(), /the frame above, [\d,]+ more times/);
    const headings = () => texts(page, "#stacks h2");
    const [crashed, waiting] = await headings();
    assert.match(waiting, /^3 threads/);
    await page.type("#search", "Work(");
    await page.reload();
    assert.deepEqual([await headings(), await texts(page, ".found .function")], [[waiting], ["work(void*)"]]);
    await page.keyboard.press("Escape");
    assert.deepEqual(await headings(), [crashed, waiting]);
    await page.type("#search", `nothing|${threads[0].id}`);
    assert.deepEqual(await headings(), [crashed]);
  }],

  ["a file's name stays text", ["assertion"], async (page) => {
    assert.deepEqual(await texts(page, "#title"), ["Stacks of crashing (<b>&.core)"]);
  }],

  ["the title names the program of a minidump", ["minidump"], async (page) => {
    assert.equal(await page.title(), "Stacks of app.exe (crash.dmp) · gmonfix");
  }],
];
