// Follows a stream, as an async iterator. Core decides what to read, acknowledge and claim.
"use strict";

const { callAddon } = require("./realm.js");
const { Tasks } = require("./task.js");
const { isSliceOver, turnOfLoop } = require("./time-slice.js");
const { isBytes, viewAsBytes, warnOfGap } = require("./common.js");

/** @import { Bytes, NativeConnection, NativeError } from "./native.js" */

/**
 * What a follower needs of its client.
 * @typedef {object} Owner
 * @property {NativeConnection} native
 * @property {Tasks} tasks
 * @property {() => boolean} isClosed
 * @property {(error: NativeError) => Error} convert
 */

/** @param {Record<string, any>} options */
function settingsOf({ after, group, consumer, claimAfter, onGap, signal: _, ...unknown }) {
  const [stray] = Object.keys(unknown);
  if (stray) throw new TypeError(`follow has no option '${stray}'`);
  if (claimAfter !== undefined && !(typeof claimAfter === "number" && claimAfter > 0)) {
    throw new TypeError("the option 'claimAfter' must be a number of milliseconds above zero");
  }
  if (onGap !== undefined && typeof onGap !== "function") throw new TypeError("'onGap' must be a function");
  /** @param {unknown} given */
  const name = (given) => {
    const bytes = viewAsBytes(given);
    return isBytes(bytes) ? bytes : bytes === undefined || bytes === null ? undefined : `${bytes}`;
  };
  return { after: name(after)?.toString(), group: name(group), consumer: name(consumer), claimAfter };
}

class Follower {
  #owner;
  #native;
  /** @type {AbortSignal | undefined} */
  #signal;
  #entries;
  #hasReturned = false;

  /**
   * @param {Owner} owner
   * @param {Bytes} key
   * @param {Record<string, any>} options
   * @param {boolean} binary
   * @param {(words: any[]) => unknown} shape Makes an entry's fields of their names and values.
   */
  constructor(owner, key, options, binary, shape) {
    const settings = { ...settingsOf(options), binary };
    this.#owner = owner;
    this.#signal = options.signal;
    this.#native = callAddon(() => owner.native.follower(key, settings));
    this.#entries = this.#read(options.onGap ?? ((lost) => warnOfGap(lost, "pass onGap")), shape);
  }

  [Symbol.asyncIterator]() {
    return this;
  }

  next() {
    return this.#entries.next();
  }

  /** Unlike a generator's, it also ends a wait for the next entry. */
  async return(/** @type {any} */ value) {
    this.#hasReturned = true;
    const closed = this.#close();
    return (await Promise.all([this.#entries.return(value), closed]))[0];
  }

  get #isOver() {
    return this.#hasReturned || this.#signal?.aborted || this.#owner.isClosed();
  }

  /**
   * @param {(lost: number | null) => unknown} onGap
   * @param {(words: any[]) => unknown} shape
   */
  async *#read(onGap, shape) {
    try {
      for (;;) {
        if (isSliceOver()) await turnOfLoop();
        // Taking comes first, since it is what acknowledges the entry before.
        const item = this.#native.take();
        if (this.#isOver) return this.#signal?.throwIfAborted();
        if (item === false) await this.#wait();
        else if (Array.isArray(item)) yield [item.shift(), shape([...item])];
        else await onGap(item);
      }
    } finally {
      // What cannot be given back now is claimed in time.
      await this.#close().catch(() => {});
    }
  }

  async #wait() {
    const { tasks, convert } = this.#owner;
    await tasks.run(this.#native.wait(), { convert, signal: this.#signal }).catch((error) => {
      if (!this.#isOver) throw error;
    });
  }

  /** It is no task of the client's, since closing that must not stop it. */
  #close() {
    return new Tasks().run(this.#native.close(), { convert: this.#owner.convert });
  }
}

exports.Follower = Follower;
