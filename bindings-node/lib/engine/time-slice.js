// Most publishes finish at once. If their promises always did too, `for (;;) await publish()` would
// starve the event loop. So about once a millisecond, they resolve only in its next iteration.
"use strict";

// A test's fake timers replace the globals and `node:timers`, perhaps before this is loaded, but not these.
const { performance } = require("node:perf_hooks");
const { scheduler } = require("node:timers/promises");

const now = () => Math.floor(performance.now());
/**
 * Taken from the prototype, as node:test's fake timers put a `wait` of their own on the object. Bun has only that.
 * @type {(milliseconds: number, options: import("node:timers").TimerOptions) => Promise<void>}
 */
const sleep = (Object.getPrototypeOf(scheduler).wait ?? scheduler.wait).bind(scheduler);

const PUBLISHES_PER_CLOCK_CHECK = 16;
const RESOLVED = Array.from({ length: 64 }, (_, count) => Promise.resolve(count));

let untilClockCheck = PUBLISHES_PER_CLOCK_CHECK;
let lastYield = -1;
/** @type {(() => void)[]} */
let deferred = [];
let deferredCount = -1;
let deferredPromise = RESOLVED[0];

/**
 * A promise of `count`. Calls in a row with the same count share one.
 * @param {number} count
 */
function promiseOf(count) {
  if (deferred.length === 0) {
    if (--untilClockCheck > 0 || !isSliceOver())
      return count < RESOLVED.length ? RESOLVED[count] : Promise.resolve(count);
    scheduler.yield().then(resolveDeferred);
  }
  if (count !== deferredCount) defer(count);
  return deferredPromise;
}

function isSliceOver() {
  untilClockCheck = PUBLISHES_PER_CLOCK_CHECK;
  return now() !== lastYield;
}

/** @param {number} count */
function defer(count) {
  deferredCount = count;
  deferredPromise = new Promise((resolve) => deferred.push(() => resolve(count)));
}

/** Resolves the deferred promises. Called before any later reply, to keep the order. */
function resolveDeferred() {
  if (deferred.length === 0) return;
  for (const resolve of deferred) resolve();
  deferred = [];
  deferredCount = -1;
  lastYield = now();
}

const turnOfLoop = () => scheduler.yield();

module.exports = { now, promiseOf, resolveDeferred, sleep, turnOfLoop };
