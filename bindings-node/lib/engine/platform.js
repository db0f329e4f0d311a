"use strict";

const { readFileSync } = require("node:fs");

/** Whether this process runs on musl, whatever other C libraries are installed. */
function isMusl() {
  try {
    return process.platform === "linux" && readFileSync("/proc/self/maps", "latin1").includes("/ld-musl-");
  } catch {
    return false;
  }
}

/** Names the addon's file, `nearcast.PLATFORM.node`. */
exports.platform = `${process.platform}-${process.arch}${isMusl() ? "-musl" : ""}`;
