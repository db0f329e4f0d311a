// Most publishes finish at once. If their promises always did too, `for (;;) await publish()` would
// starve the event loop. So when core's time slice is over, they resolve only in its next iteration.
"use strict";

// A test's fake timers replace the globals and `node:timers`, perhaps before this is loaded, but not these.
const { performance } = require("node:perf_hooks");
const { scheduler } = require("node:timers/promises");
const { addon } = require("./addon.js");

const now = () => Math.floor(performance.now());
/**
 * Taken from the prototype, as node:test's fake timers put a `wait` of their own on the object. Bun has only that.
 * @type {(milliseconds: number, options: import("node:timers").TimerOptions) => Promise<void>}
 */
const sleep = (Object.getPrototypeOf(scheduler).wait ?? scheduler.wait).bind(scheduler);

const RESOLVED = Array.from({ length: 64 }, (_, count) => Promise.resolve(count));

/** @type {(() => void)[]} */
let deferred = [];
let deferredCount = -1;
let deferredPromise = RESOLVED[0];

/**
 * A promise of a publish's count. Calls in a row with the same count share one.
 * @param {number} outcome The count, with its bits inverted if the time slice is over.
 */
function promiseOf(outcome) {
  const count = outcome < 0 ? ~outcome : outcome;
  if (deferred.length === 0) {
    if (outcome >= 0) return count < RESOLVED.length ? RESOLVED[count] : Promise.resolve(count);
    scheduler.yield().then(resolveDeferred);
  }
  if (count !== deferredCount) defer(count);
  return deferredPromise;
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
}

/** Counts a call that did not wait. A publish that no one awaits may have met the end of the slice first. */
const isSliceOver = () => deferred.length > 0 || addon.isTimeSliceOver();
const turnOfLoop = () => scheduler.yield();

module.exports = { isSliceOver, now, promiseOf, resolveDeferred, sleep, turnOfLoop };
