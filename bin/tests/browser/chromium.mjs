import { execSync } from "node:child_process";

import { chromium } from "playwright-core";

/** How to start the Chromium that `CHROMIUM` names, or the one on the `PATH`. */
export const CHROMIUM = {
  executablePath: process.env.CHROMIUM ?? execSync("command -v chromium").toString().trim(),
  args: ["--no-sandbox", "--disable-gpu", "--disable-quic"],
};

export const launch = () => chromium.launch(CHROMIUM);
