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

/** The tasks of one client, which it references and ends together. */
class Tasks {
  /** @type {Set<{ keepAlive(): void, reject(error: unknown): void }>} */
  #running = new Set();
  #isReferenced = true;

  /**
   * @param {NativeTask} task
   * @param {TaskOptions} options
   * @returns {Promise<any>}
   */
  run(task, { convert, isWork = false, signal }) {
    return new Promise((resolve, reject) => {
      const token = newToken();
      const end = () => {
        this.#running.delete(running);
        signal?.removeEventListener("abort", abort);
        register(token, undefined, false);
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
      this.#running.add(running);
      signal?.addEventListener("abort", abort);
      running.keepAlive();
      read();
    });
  }

  /** @param {boolean} isReferenced */
  setReferenced(isReferenced) {
    this.#isReferenced = isReferenced;
    for (const running of this.#running) running.keepAlive();
  }

  /** @param {() => unknown} makeError */
  cancel(makeError) {
    for (const running of this.#running) running.reject(makeError());
  }
}

exports.Tasks = Tasks;
