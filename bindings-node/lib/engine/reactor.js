// Passes the event loop's wake-ups on to links, and keeps the loop alive for those that need it.
"use strict";

const { addon } = require("./addon.js");
const { release } = require("./turns.js");

/** @typedef {{ read(): void, fail(error: import("./native.js").NativeError): void }} Reader */

/**
 * Only links that expect something are here, so an idle client can be collected.
 * @type {Map<number, Reader>}
 */
const readers = new Map();
/** @type {Set<number>} */
const holders = new Set();
let lastToken = 0;

const reactor = new addon.Reactor((due) => {
  release();
  if (typeof due === "number") readers.get(due)?.read();
  else for (const reader of [...readers.values()]) reader.fail(due);
});

function newToken() {
  do lastToken = (lastToken + 1) >>> 0;
  while (readers.has(lastToken));
  return lastToken;
}

/**
 * @param {number} token
 * @param {Reader | undefined} reader Gets the token's wake-ups from now on.
 * @param {boolean} holds Whether it keeps the process alive.
 */
function register(token, reader, holds) {
  if (reader) readers.set(token, reader);
  else readers.delete(token);
  const wasHeld = holders.size > 0;
  if (holds) holders.add(token);
  else holders.delete(token);
  if (wasHeld !== holders.size > 0) reactor.hold(!wasHeld);
}

module.exports = { newToken, reactor, register };
