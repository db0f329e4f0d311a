// Follows a stream or takes its jobs, as an async iterator. Core decides what to read, acknowledge and claim.
"use strict";

const { Job } = require("./job.js");
const { callAddon } = require("./realm.js");
const { Tasks } = require("./task.js");
const { isSliceOver, turnOfLoop } = require("./time-slice.js");
const { isBytes, viewAsBytes, warnOfGap } = require("./common.js");

/** @import { Bytes, NativeConnection, NativeError, NativeFollower } from "./native.js" */

/**
 * What a follower needs of its client.
 * @typedef {object} Owner
 * @property {NativeConnection} native
 * @property {Tasks} tasks
 * @property {() => boolean} isClosed
 * @property {(error: NativeError) => Error} convert
 */

/**
 * @typedef {object} Form
 * @property {boolean} [hasJobs]
 * @property {boolean} [binary]
 * @property {(words: any[]) => unknown} [shape] Makes an entry's fields of their names and values.
 */

const SHARED_OPTIONS = ["group", "consumer", "claimAfter", "onGap", "signal"];
const OWN_OPTIONS = { follow: ["after"], jobs: ["maxAttempts", "keep"] };

/**
 * @param {Record<string, any>} options
 * @param {Form} form
 */
function settingsOf(options, { hasJobs = false, binary = false }) {
  const method = hasJobs ? "jobs" : "follow";
  if (typeof options !== "object" || options === null) {
    throw new TypeError(`${method} takes a key and an object of options`);
  }
  const { after, group, consumer, claimAfter, maxAttempts, keep, onGap, signal } = options;
  const stray = Object.keys(options).find(
    (name) => ![...SHARED_OPTIONS, ...OWN_OPTIONS[method]].includes(name),
  );
  if (stray) throw new TypeError(`${method} has no option '${stray}'`);
  if (claimAfter !== undefined && !(typeof claimAfter === "number" && claimAfter > 0)) {
    throw new TypeError("the option 'claimAfter' must be a number of milliseconds above zero");
  }
  if (maxAttempts !== undefined && !(Number.isInteger(maxAttempts) || maxAttempts === Infinity)) {
    throw new TypeError("the option 'maxAttempts' must be a whole number");
  }
  if (keep !== undefined && typeof keep !== "boolean") throw new TypeError("'keep' must be true or false");
  if (onGap !== undefined && typeof onGap !== "function") throw new TypeError("'onGap' must be a function");
  if (signal && typeof signal.addEventListener !== "function") {
    throw new TypeError("'signal' must be an AbortSignal, such as an AbortController's signal");
  }
  /** @param {unknown} given */
  const name = (given) => {
    const bytes = viewAsBytes(given);
    return isBytes(bytes) ? bytes : bytes === undefined || bytes === null ? undefined : `${bytes}`;
  };
  const names = { after: name(after)?.toString(), group: name(group), consumer: name(consumer) };
  return { ...names, claimAfter, maxAttempts, keep, hasJobs, binary };
}

/**
 * @param {number | null} lost
 * @param {Bytes} key
 */
function warnOfLostJobs(lost, key) {
  const what = `${lost ?? "an unknown number of"} job(s) were deleted from the queue ${JSON.stringify(`${key}`)}`;
  process.emitWarning(
    `${what} before they ran; pass onGap to handle this`,
    "NearcastWarning",
    "NEARCAST_GAP",
  );
}

class Follower {
  #owner;
  #form;
  #open;
  #native;
  #hasGroup;
  /** @type {AbortSignal | undefined} */
  #signal;
  /** @type {(lost: number | null) => unknown} */
  #onGap;
  /** @type {AsyncIterableIterator<unknown> | undefined} The loop of calls to `next` on the follower itself. */
  #ownLoop;
  #loops = 0;
  #hasLeft = false;
  #isClosed = false;

  /**
   * @param {Owner} owner
   * @param {Bytes} key
   * @param {Record<string, any>} options
   * @param {Form} form
   */
  constructor(owner, key, options, form) {
    const settings = settingsOf(options, form);
    this.#owner = owner;
    this.#form = form;
    this.#signal = options.signal;
    this.#onGap =
      options.onGap ?? ((lost) => (form.hasJobs ? warnOfLostJobs(lost, key) : warnOfGap(lost, "pass onGap")));
    this.#hasGroup = settings.hasJobs || settings.group !== undefined;
    this.#open = () => callAddon(() => owner.native.follower(key, settings));
    this.#native = this.#open();
  }

  /** Each loop has its own entry of a group. When the last loop ends, the follower leaves its group, or else closes. */
  [Symbol.asyncIterator]() {
    const ending = new AbortController();
    const items = this.#read(ending.signal);
    return {
      next: () => items.next(),
      // Unlike a generator's, it also ends a wait for the next entry.
      return: (/** @type {any} */ value) => {
        ending.abort();
        return items.return(value);
      },
      [Symbol.asyncIterator]() {
        return this;
      },
    };
  }

  next() {
    this.#ownLoop ??= this[Symbol.asyncIterator]();
    return this.#ownLoop.next();
  }

  async return(/** @type {any} */ value) {
    await Promise.all([this.close(), this.#ownLoop?.return?.()]);
    return { value, done: true };
  }

  async close() {
    this.#isClosed = true;
    await this.#leave();
  }

  /** It is no task of the client's, since closing that must not stop it. */
  async #leave() {
    this.#hasLeft = true;
    this.#isClosed ||= !this.#hasGroup;
    await new Tasks().run(this.#native.close(), { convert: this.#owner.convert });
  }

  get #isOver() {
    return this.#isClosed || this.#signal?.aborted || this.#owner.isClosed();
  }

  /** @param {AbortSignal} ending */
  async *#read(ending) {
    const { hasJobs, shape = (words) => words } = this.#form;
    // The group knows the place, so a loop that starts again after an exception joins it again.
    if (this.#hasLeft && !this.#isOver) [this.#native, this.#hasLeft] = [this.#open(), false];
    const native = this.#native.anotherLoop();
    // The end of the last loop reports what this could not do.
    const close = () => this.close().catch(() => {});
    this.#loops++;
    this.#signal?.addEventListener("abort", close);
    try {
      for (;;) {
        if (isSliceOver()) await turnOfLoop();
        if (ending.aborted) return;
        const isOver = this.#isOver;
        if (isOver) close();
        // A follower that is closed gives nothing, but asking still acknowledges the entry before.
        const item = hasJobs ? native.takeJob() : native.takeEntry();
        if (isOver) return hasJobs ? undefined : this.#signal?.throwIfAborted();
        if (item === false) await this.#wait(native, ending);
        else if (item === null || typeof item === "number") await this.#onGap(item);
        else if (Array.isArray(item)) yield [item.shift(), shape([...item])];
        else yield new Job(item, this.#owner.convert);
      }
    } finally {
      this.#signal?.removeEventListener("abort", close);
      native.giveBack();
      // What cannot be settled now goes to another worker when its lease ends.
      if (--this.#loops === 0) {
        await this.#leave().catch(({ message }) => process.emitWarning(message, "NearcastWarning"));
      }
    }
  }

  /**
   * @param {NativeFollower} native
   * @param {AbortSignal} signal
   */
  async #wait(native, signal) {
    const { tasks, convert } = this.#owner;
    await tasks.run(native.wait(), { convert, signal }).catch((error) => {
      if (!this.#isOver && !signal.aborted) throw error;
    });
  }
}

exports.Follower = Follower;
