// Loads the native addon. The package's `imports` give bundled.js to a bundler, and binary.js to all else.
"use strict";

/** @type {import("./native.js").Addon} */
exports.addon = require("#binary");
