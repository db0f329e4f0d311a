// Passes the event loop's wake-ups on to connections, and keeps the loop alive for those that need it.
"use strict";

const { scheduler } = require("node:timers/promises");
const { addon } = require("./addon.js");
const { now, resolveDeferred, sleep } = require("./time-slice.js");

/** @typedef {{ read(): void, fail(error: import("./native.js").NativeError): void }} Reader */

/**
 * Only connections with a subscription or a pending request are here, so an idle client can be collected.
 * A Map would keep what was deleted from it until a full collection, which makes short tasks costly.
 * @type {Record<number, Reader>}
 */
const readers = {};
let readerCount = 0;
/** @type {Set<number>} */
const keepAliveTokens = new Set();
/** @type {Map<number, number>} When each token's earliest timer fires. */
const timers = new Map();
let lastToken = 0;

/** @param {number | import("./native.js").NativeError | null} due */
function onDue(due) {
  if (due === null) return void scheduler.yield().then(() => reactor.resume());
  resolveDeferred();
  if (typeof due === "number") readers[due]?.read();
  else for (const reader of Object.values(readers)) reader.fail(due);
}

// Bun and Deno export libuv's names, but cannot watch a descriptor with them.
const hasLibuv = !process.versions.bun && !process.versions.deno;
// With no readers this is the only strong reference to `onDue`, so a module that Jest drops is collected.
const reactor = Object.assign(new addon.Reactor(onDue, hasLibuv), { onDue });

function newToken() {
  do lastToken = (lastToken + 1) >>> 0;
  while (lastToken in readers);
  return lastToken;
}

/**
 * @param {number} token
 * @param {Reader | undefined} reader Gets the token's wake-ups from now on.
 * @param {boolean} keepsAlive Whether it keeps the process alive.
 */
function register(token, reader, keepsAlive) {
  const keptCallback = readerCount > 0;
  const keptLoopAlive = keepAliveTokens.size > 0;
  readerCount += Number(reader !== undefined) - Number(token in readers);
  if (reader) readers[token] = reader;
  else delete readers[token];
  if (keepsAlive) keepAliveTokens.add(token);
  else keepAliveTokens.delete(token);
  const keepsCallback = readerCount > 0;
  const keepsLoopAlive = keepAliveTokens.size > 0;
  if (keepsCallback !== keptCallback || keepsLoopAlive !== keptLoopAlive)
    reactor.setReferences(keepsCallback, keepsLoopAlive);
}

/**
 * Has a token's reader read by then. One timer serves many short waits, since each would leave its own behind.
 * @param {number} token
 * @param {number} milliseconds Zero is never.
 */
function wakeAfter(token, milliseconds) {
  if (milliseconds === 0) return;
  const ends = now() + milliseconds;
  if (ends >= (timers.get(token) ?? Infinity)) return;
  timers.set(token, ends);
  sleep(milliseconds, { ref: false }).then(() => {
    if (timers.get(token) === ends) timers.delete(token);
    onDue(token);
  });
}

module.exports = { newToken, reactor, register, wakeAfter };
