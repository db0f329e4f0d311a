// Finds and loads the native addon.
"use strict";

const { existsSync } = require("node:fs");
const { join } = require("node:path");
const { platform } = require("./platform.js");

function locate() {
  const file = `nearcast.${platform}.node`;
  const built = join(__dirname, "..", "..", file);
  if (existsSync(built)) return built;
  try {
    return require.resolve(`nearcast-${platform}/${file}`);
  } catch (cause) {
    throw new Error(
      `nearcast has no binary for ${platform}: neither ${built} nor the package nearcast-${platform} is ` +
        "installed. Binaries are made for Linux and macOS; install again without --omit=optional. " +
        "In a checkout, run `npm run build`, which needs Rust.",
      { cause },
    );
  }
}

/** @type {import("./native.js").Addon} */
exports.addon = require(locate());
