import { execSync } from "node:child_process";

import { chromium } from "playwright-core";

/** The Chromium that `CHROMIUM` names, or the one on the `PATH`. */
export function launch() {
  const executablePath = process.env.CHROMIUM ?? execSync("command -v chromium").toString().trim();
  return chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
}
