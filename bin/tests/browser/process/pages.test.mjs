// Opens the pages that `cli/leaks/page.rs` wrote into the current folder, in each browser.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { pathToFileURL } from "node:url";

import puppeteer from "puppeteer-core";

import { CHROMIUM } from "../chromium.mjs";
import { launchFirefox } from "../firefox.mjs";
import { LEAK_CHECKS } from "./leaks.mjs";
import { STACK_CHECKS } from "./stacks.mjs";

const LAUNCHERS = { Chromium: () => puppeteer.launch({ ...CHROMIUM, timeout: 120_000 }), Firefox: launchFirefox };

for (const [name, launch] of Object.entries(LAUNCHERS)) {
  test(name, async (suite) => {
    const browser = await launch();
    suite.after(() => browser.close());
    const page = await browser.newPage();
    page.setDefaultTimeout(120_000);
    const errors = [];
    page.on("pageerror", (error) => errors.push(error.message));
    for (const [title, files, check] of [...LEAK_CHECKS, ...STACK_CHECKS]) {
      for (const file of files) {
        await suite.test(`${file}: ${title}`, async () => {
          await page.setViewport({ width: 1200, height: 900 });
          await page.goto(pathToFileURL(`${file}.html`).href);
          await check(page, JSON.parse(readFileSync(`${file}.json`, "utf8")));
          assert.deepEqual(errors.splice(0), []);
        });
      }
    }
  });
}
