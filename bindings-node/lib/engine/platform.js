"use strict";

/** Names the addon's file, `nearcast.PLATFORM.node`, and its package, `nearcast-PLATFORM`. */
exports.platform = `${process.platform}-${process.arch}`;
