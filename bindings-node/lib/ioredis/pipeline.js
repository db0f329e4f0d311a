// `pipeline()` and `multi()`: commands that are collected, then sent together by `exec()`.
"use strict";

const { defineCommands, withCallback } = require("./commands.js");
const { Script } = require("./scripts.js");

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
   * @param {{ options: unknown, scriptsSet: Record<string, InstanceType<typeof Script>> }} client
   * @param {(calls: Call[]) => Promise<[Error | null, unknown?][]>} run
   * @param {[string, ...unknown[]][]} [commands] Each is a method's name and its arguments.
   */
  constructor(client, run, commands = []) {
    this.#client = client;
    this.#run = run;
    for (const script of Object.values(client.scriptsSet)) script.addTo(this, Pipeline.#add);
    for (const [method, ...args] of commands) {
      const isMethod = Object.hasOwn(Pipeline.prototype, method) || method in client.scriptsSet;
      /** @type {any} */ (this)[isMethod ? method : "call"](...(isMethod ? args : [method, ...args]));
    }
  }

  get options() {
    return this._self().#client.options;
  }

  get length() {
    return this._self().#calls.length;
  }

  /**
   * @param {string} name
   * @param {Record<string, any>} definition
   */
  defineCommand(name, definition) {
    new Script(name, definition).addTo(this, Pipeline.#add);
  }

  /** @param {Callback} [callback] */
  exec(callback) {
    const self = this._self();
    self.#result ??= self.#run(self.#calls);
    return withCallback(self.#result, callback);
  }

  /**
   * @param {Pipeline} pipeline
   * @param {Call} call
   */
  static #add(pipeline, call) {
    const self = pipeline._self();
    if (self.#result) throw new Error("a pipeline takes no more commands after exec()");
    self.#calls.push(call);
    return pipeline;
  }

  static {
    defineCommands(Pipeline.prototype, Pipeline.#add);
  }
}

module.exports = { Pipeline };
