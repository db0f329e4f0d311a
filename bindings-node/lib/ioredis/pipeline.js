// `pipeline()` and `multi()`: commands that are collected, then sent together by `exec()`.
"use strict";

const { defineCommands, withCallback } = require("./commands.js");

/** @import { Call, Callback } from "./commands.js" */

class Pipeline {
  isCluster = false;
  isPipeline = true;
  /** Reaches private fields through a Proxy or `Object.create`. It is a function, as Vue proxies objects. */
  _self = () => this;
  /** @type {Call[]} */
  #calls = [];
  #client;
  #run;
  /** @type {Promise<unknown> | undefined} */
  #result;

  /**
   * @param {{ options: unknown }} client
   * @param {(calls: Call[]) => Promise<[Error | null, unknown?][]>} run
   * @param {[string, ...unknown[]][]} [commands] Each is a method's name and its arguments.
   */
  constructor(client, run, commands = []) {
    this.#client = client;
    this.#run = run;
    for (const [method, ...args] of commands) {
      const isMethod = Object.hasOwn(Pipeline.prototype, method);
      /** @type {any} */ (this)[isMethod ? method : "call"](...(isMethod ? args : [method, ...args]));
    }
  }

  get options() {
    return this._self().#client.options;
  }

  get length() {
    return this._self().#calls.length;
  }

  /** @param {Callback} [callback] */
  exec(callback) {
    const self = this._self();
    self.#result ??= self.#run(self.#calls);
    return withCallback(self.#result, callback);
  }

  static {
    defineCommands(Pipeline.prototype, (/** @type {Pipeline} */ pipeline, call) => {
      const self = pipeline._self();
      if (self.#result) throw new Error("a pipeline takes no more commands after exec()");
      self.#calls.push(call);
      return pipeline;
    });
  }
}

module.exports = { Pipeline };
