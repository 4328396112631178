import { execSync } from "node:child_process";

import puppeteer from "puppeteer-core";

/** The Firefox on the `PATH`. */
export function launchFirefox() {
  const executablePath = execSync("command -v firefox-esr").toString().trim();
  return puppeteer.launch({ browser: "firefox", executablePath, timeout: 120_000 });
}
