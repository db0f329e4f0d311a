// Runs any of core's operations on the event loop.
"use strict";

const { newToken, reactor, register, wakeAfter } = require("./reactor.js");
const { copyReply } = require("./realm.js");

/** @import { NativeError, NativeTask } from "./native.js" */

/**
 * @typedef {object} TaskOptions
 * @property {(error: NativeError) => Error} convert Makes the client's own kind of error.
 * @property {boolean} [isWork] It soon ends by itself, so it keeps the process alive even after `unref()`.
 * @property {AbortSignal} [signal]
 */

/**
 * A task takes over an ended one's token, and with it a timer that may still be running. A timer for each
 * short task would cost more than the task. The price is a poll too many now and then.
 * @type {number[]}
 */
const spareTokens = [];

/** The tasks of one client, which it references and ends together. */
class Tasks {
  /**
   * By token. It is no Set, for the reason that the reactor's readers are no Map.
   * @type {Record<number, { keepAlive(): void, reject(error: unknown): void }>}
   */
  #running = {};
  #isReferenced = true;

  /**
   * @param {NativeTask} task
   * @param {TaskOptions} options
   * @returns {Promise<any>}
   */
  run(task, { convert, isWork = false, signal }) {
    return new Promise((resolve, reject) => {
      const token = spareTokens.pop() ?? newToken();
      const end = () => {
        delete this.#running[token];
        signal?.removeEventListener("abort", abort);
        register(token, undefined, false);
        spareTokens.push(token);
        return copyReply(task.end(), convert);
      };
      const read = () => {
        const pause = task.advance(reactor, token);
        if (pause >= 0) return wakeAfter(token, pause);
        const result = end();
        if (result instanceof Error) reject(result);
        else resolve(result);
      };
      const running = {
        // If the bus has failed, the task meets that error itself.
        keepAlive: () => register(token, { read, fail: read }, isWork || this.#isReferenced),
        reject: (/** @type {unknown} */ error) => {
          end();
          reject(error);
        },
      };
      const abort = () => running.reject(signal?.reason);
      this.#running[token] = running;
      signal?.addEventListener("abort", abort);
      running.keepAlive();
      read();
    });
  }

  /** @param {boolean} isReferenced */
  setReferenced(isReferenced) {
    this.#isReferenced = isReferenced;
    for (const running of Object.values(this.#running)) running.keepAlive();
  }

  /** @param {() => unknown} makeError */
  cancel(makeError) {
    for (const running of Object.values(this.#running)) running.reject(makeError());
  }
}

exports.Tasks = Tasks;
