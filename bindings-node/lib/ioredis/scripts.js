// `defineCommand`: a Lua script as a method of a client and of its pipelines.
"use strict";

const { sendBySha, shaOf } = require("../engine/script.js");

/** @import { Bytes } from "../engine/native.js" */
/** @import { Call } from "./commands.js" */

class Script {
  #name;
  #definition;
  #sha;
  #wasSent = false;

  /**
   * @param {string} name
   * @param {Record<string, any>} definition
   */
  constructor(name, definition) {
    this.#name = name;
    this.#definition = definition;
    this.#sha = shaOf(definition.lua);
  }

  /**
   * Gives a client or a pipeline the method and its `Buffer` twin.
   * @param {Record<string, any>} target
   * @param {(target: any, call: Call) => unknown} run
   */
  addTo(target, run) {
    const { lua, numberOfKeys } = this.#definition;
    // Without `numberOfKeys`, the caller's first argument is that number.
    const start = typeof numberOfKeys === "number" ? [lua, numberOfKeys] : [lua];
    // In ioredis, `readOnly` only picks a replica, so it refuses no write.
    const [script, name] = [this, "eval"];
    for (const binary of [false, true]) {
      target[binary ? `${this.#name}Buffer` : this.#name] = function (/** @type {any[]} */ ...args) {
        const callback = typeof args.at(-1) === "function" ? args.pop() : undefined;
        return run(this ?? target, { name, args: [...start, ...args], binary, callback, script });
      };
    }
  }

  /**
   * The first call sends the source, as ioredis does, so that no later command overtakes it.
   * @param {Bytes[]} command
   * @param {(command: Bytes[]) => Promise<unknown>} send
   */
  send(command, send) {
    if (this.#wasSent) return sendBySha(command, this.#sha, send);
    this.#wasSent = true;
    return send(command);
  }
}

module.exports = { Script };
