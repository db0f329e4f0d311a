// `multi()`: commands that are collected, then sent as a transaction or as a pipeline.
"use strict";

const { decode } = require("../engine/values.js");
const { asIs, checked, defineCommands } = require("./commands.js");
const { MultiErrorReply } = require("./errors.js");

/** @import { Bytes } from "../engine/native.js" */
/** @import { Link } from "../engine/link.js" */

class Multi {
  /** @type {((keyPrefix?: Bytes) => import("./commands.js").Call)[]} */
  #builders = [];
  #link;
  #keyPrefix;

  /**
   * @param {() => Link} link
   * @param {Bytes | undefined} keyPrefix
   */
  constructor(link, keyPrefix) {
    this.#link = link;
    this.#keyPrefix = keyPrefix;
  }

  /** @param {unknown[]} command */
  addCommand(command, shape = asIs) {
    this.#builders.push(() => ({ command: checked(command), shape }));
    return this;
  }

  async exec(asPipeline = false) {
    if (asPipeline) return this.execAsPipeline();
    const calls = this.#calls();
    const raw = await this.#link().transact(calls.map((call) => call.command));
    const replies = raw.map((reply, at) => (reply instanceof Error ? reply : calls[at].shape(decode(reply))));
    const errorIndexes = raw.flatMap((reply, at) => (reply instanceof Error ? [at] : []));
    if (errorIndexes.length > 0) throw new MultiErrorReply(replies, errorIndexes);
    return replies;
  }

  async execAsPipeline() {
    return Promise.all(this.#calls().map(({ command, shape }) => this.#link().send(command).then(shape)));
  }

  #calls() {
    return this.#builders.map((build) => build(this.#keyPrefix));
  }

  static {
    const prototype = /** @type {any} */ (Multi.prototype);
    defineCommands(prototype, (/** @type {Multi} */ multi, build) => {
      multi.#builders.push(build);
      return multi;
    });
    Object.assign(prototype, {
      EXEC: prototype.exec,
      execTyped: prototype.exec,
      execAsPipelineTyped: prototype.execAsPipeline,
      sendCommand: prototype.addCommand,
    });
  }
}

module.exports = { Multi };
