// Follows a stream, as an async iterator. Core decides what to read, acknowledge and claim.
"use strict";

const { newToken, reactor, register } = require("./reactor.js");
const { callAddon } = require("./realm.js");
const { now, sleep, turnOfLoop } = require("./time-slice.js");
const { isBytes, warnOfGap } = require("./common.js");

/** @import { Bytes, NativeConnection, NativeError } from "./native.js" */

/**
 * What a follower needs of its client.
 * @typedef {object} Owner
 * @property {NativeConnection} native
 * @property {Set<Waiter>} waiters Those that closing the client ends.
 * @property {() => boolean} isClosed
 * @property {() => boolean} isReferenced
 * @property {(error: NativeError) => Error} convert
 */
/** @typedef {{ close(makeError?: () => Error): void, setReferenced(isReferenced: boolean): void }} Waiter */

const [ITEM, END] = [1, 2];
const ENTRIES_PER_CLOCK_CHECK = 16;

/** @param {Record<string, any>} options */
function settingsOf({ after, group, consumer, claimAfter, onGap }) {
  if (claimAfter !== undefined && !(typeof claimAfter === "number" && claimAfter > 0)) {
    throw new TypeError("the option 'claimAfter' must be a number of milliseconds above zero");
  }
  if (onGap !== undefined && typeof onGap !== "function") throw new TypeError("'onGap' must be a function");
  /** @param {unknown} given */
  const name = (given) =>
    isBytes(given) ? given : given === undefined || given === null ? undefined : `${given}`;
  return { after: after?.toString(), group: name(group), consumer: name(consumer), claimAfter };
}

class Follower {
  #token = newToken();
  #owner;
  #native;
  /** @type {AbortSignal | undefined} */
  #signal;
  #entries;
  #hasReturned = false;
  #wake = () => {};
  #timerEnds = Infinity;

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
    this.#native = callAddon(() => owner.native.follower(reactor, this.#token, key, settings));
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
    this.#wake();
    const result = await this.#entries.return(value);
    await this.#reach(END);
    return result;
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
      for (let taken = 1, lastTurn = now(); ; taken++) {
        if (taken % ENTRIES_PER_CLOCK_CHECK === 0 && now() > lastTurn + 1) {
          await turnOfLoop();
          lastTurn = now();
        }
        // Taking comes first, since it is what acknowledges the entry before.
        const item = this.#native.take();
        if (this.#isOver) return this.#signal?.throwIfAborted();
        if (item === false) await this.#reach(ITEM);
        else if (Array.isArray(item)) yield [item.shift(), shape([...item])];
        else await onGap(item);
      }
    } finally {
      // What cannot be given back now is claimed in time.
      await this.#reach(END).catch(() => {});
    }
  }

  /** @param {number} goal */
  async #reach(goal) {
    for (let pause = this.#poll(goal); pause >= 0; pause = this.#poll(goal)) {
      await this.#wait(pause, goal === END);
      if (goal === ITEM && this.#isOver) return;
    }
  }

  /** @param {number} goal */
  #poll(goal) {
    try {
      return this.#native.poll(goal);
    } catch (error) {
      throw this.#owner.convert(/** @type {NativeError} */ (error));
    }
  }

  /**
   * @param {number} pause
   * @param {boolean} isWork Whether it keeps the process alive even after `unref()`.
   */
  async #wait(pause, isWork) {
    const woken = new Promise((resolve) => {
      this.#wake = () => resolve(undefined);
    });
    const wake = this.#wake;
    /** @type {Waiter} */
    const waiter = {
      close: wake,
      setReferenced: (isReferenced) =>
        register(this.#token, { read: wake, fail: wake }, isWork || isReferenced),
    };
    waiter.setReferenced(this.#owner.isReferenced());
    this.#owner.waiters.add(waiter);
    this.#signal?.addEventListener("abort", wake);
    if (pause > 0 && now() + pause < this.#timerEnds) this.#wakeAfter(pause);
    await woken;
    this.#signal?.removeEventListener("abort", wake);
    this.#owner.waiters.delete(waiter);
    register(this.#token, undefined, false);
  }

  /** One timer serves many short waits, since each that ends early would leave its own behind. */
  async #wakeAfter(/** @type {number} */ milliseconds) {
    const ends = now() + milliseconds;
    this.#timerEnds = ends;
    await sleep(milliseconds, { ref: false });
    if (this.#timerEnds === ends) this.#timerEnds = Infinity;
    this.#wake();
  }
}

exports.Follower = Follower;
