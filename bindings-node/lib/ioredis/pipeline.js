// `pipeline()` and `multi()`: commands that are collected, then sent together by `exec()`.
"use strict";

const { withCallback } = require("./callbacks.js");
const { defineCommands } = require("./commands.js");

/** @import { Call, Callback } from "./commands.js" */

class Pipeline {
  /** @type {Call[]} */
  #calls = [];
  #run;
  /** @type {Promise<unknown> | undefined} */
  #result;

  /**
   * @param {(calls: Call[]) => Promise<[Error | null, unknown?][]>} run
   * @param {[string, ...unknown[]][]} [commands] Each is a method's name and its arguments.
   */
  constructor(run, commands = []) {
    this.#run = run;
    for (const [method, ...args] of commands) {
      const parts = method in this ? args : [method, ...args];
      /** @type {any} */ (this)[method in this ? method : "call"](...parts);
    }
  }

  get length() {
    return this.#calls.length;
  }

  /** @param {Callback} [callback] */
  exec(callback) {
    this.#result ??= this.#run(this.#calls);
    return withCallback(this.#result, callback);
  }

  static {
    defineCommands(Pipeline.prototype, (/** @type {Pipeline} */ pipeline, call) => {
      if (pipeline.#result) throw new Error("a pipeline takes no more commands after exec()");
      pipeline.#calls.push(call);
      return pipeline;
    });
  }
}

module.exports = { Pipeline };
