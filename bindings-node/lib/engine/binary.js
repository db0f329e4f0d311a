// Loads this platform's native addon, which is in the package itself.
"use strict";

const { existsSync } = require("node:fs");
const { join } = require("node:path");
const { platform } = require("./platform.js");

const file = join(__dirname, "..", "..", `nearcast.${platform}.node`);

if (!existsSync(file)) {
  throw new Error(
    `nearcast has no binary for ${platform}: ${file} is missing. Install a package that was made for this ` +
      "platform. In a checkout, run `npm run build`, which needs Rust.",
  );
}

module.exports = require(file);
