// Builds the addon with Cargo and puts it where lib/engine/binary.js looks.
// `npm run build -- --debug`, or NEARCAST_PROFILE=debug, makes a debug build.
"use strict";

const { spawnSync } = require("node:child_process");
const { copyFileSync, renameSync } = require("node:fs");
const { join } = require("node:path");
const { parseArgs } = require("node:util");
const { platform } = require("./lib/engine/platform.js");

const { values } = parseArgs({ options: { debug: { type: "boolean" } } });
const profile = values.debug || process.env.NEARCAST_PROFILE === "debug" ? "dev" : "release";

const cargo = spawnSync(
  "cargo",
  ["build", "--package=nearcast-node", `--profile=${profile}`, "--message-format=json-render-diagnostics"],
  { cwd: __dirname, stdio: ["ignore", "pipe", "inherit"], encoding: "utf8", maxBuffer: Infinity },
);
if (cargo.error) {
  console.error(`Building nearcast needs Rust's cargo (https://rustup.rs): ${cargo.error.message}`);
}
if (cargo.status !== 0) process.exit(cargo.status ?? 1);

const reports = cargo.stdout.trim().split("\n");
const library = reports.map((line) => JSON.parse(line)).findLast((report) => report.filenames).filenames[0];

// Renamed into place, because writing over a library crashes the processes that have it loaded.
const addon = join(__dirname, `nearcast.${platform}.node`);
copyFileSync(library, `${addon}.${process.pid}`);
renameSync(`${addon}.${process.pid}`, addon);
