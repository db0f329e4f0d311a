// @ts-nocheck: at most one of these packages is installed.
// Finds the native addon: the one that was built here, or else the one in this platform's package.
"use strict";

const { existsSync } = require("node:fs");
const { join } = require("node:path");
const { platform } = require("./platform.js");

const built = join(__dirname, "..", "..", `nearcast.${platform}.node`);

// Tools that copy an app's files, as for Next.js's `standalone`, follow only a `require` of a literal name.
function fromPackage() {
  let cause;
  try {
    if (platform === "linux-x64") return require("nearcast-linux-x64/nearcast.linux-x64.node");
    if (platform === "linux-arm64") return require("nearcast-linux-arm64/nearcast.linux-arm64.node");
    if (platform === "linux-x64-musl") return require("nearcast-linux-x64-musl/nearcast.linux-x64-musl.node");
    if (platform === "linux-arm64-musl")
      return require("nearcast-linux-arm64-musl/nearcast.linux-arm64-musl.node");
    if (platform === "darwin-x64") return require("nearcast-darwin-x64/nearcast.darwin-x64.node");
    if (platform === "darwin-arm64") return require("nearcast-darwin-arm64/nearcast.darwin-arm64.node");
    if (platform === "win32-x64") return require("nearcast-win32-x64/nearcast.win32-x64.node");
  } catch (error) {
    if (error.code !== "MODULE_NOT_FOUND") throw error;
    cause = error;
  }
  throw new Error(
    `nearcast has no binary for ${platform}: neither ${built} nor the package nearcast-${platform} is ` +
      "installed. Binaries are made for Linux, macOS and Windows; install again without --omit=optional. " +
      "In a checkout, run `npm run build`, which needs Rust.",
    { cause },
  );
}

module.exports = existsSync(built) ? require(built) : fromPackage();
