// `multi()`: commands that are collected, then sent as a transaction or as a pipeline.
"use strict";

const { decode } = require("../engine/common.js");
const { checkCommandOptions } = require("./command-options.js");
const { asIs, checked, defineCommands } = require("./commands.js");
const { MultiErrorReply } = require("./errors.js");
const { addScripts } = require("./scripts.js");

/** @import { Bytes } from "../engine/native.js" */
/** @import { Connection } from "../engine/connection.js" */

class Multi {
  /** Reaches private fields through a Proxy or `Object.create`. It is a function, as Vue proxies objects. */
  _self = () => this;
  /** @type {((keyPrefix?: Bytes) => import("./commands.js").Call)[]} */
  #builders = [];
  #connection;
  #keyPrefix;
  #commandOptions;

  /**
   * @param {() => Connection} connection
   * @param {{ keyPrefix?: Bytes, scripts?: Record<string, unknown> }} options
   * @param {import("./command-options.js").CommandOptions | undefined} commandOptions
   */
  constructor(connection, { keyPrefix, scripts }, commandOptions) {
    this.#commandOptions = commandOptions;
    this.#connection = connection;
    this.#keyPrefix = keyPrefix;
    addScripts(this, scripts, Multi.#add);
  }

  /** @param {unknown[]} command */
  addCommand(command, shape = asIs) {
    this._self().#builders.push(() => ({ command: checked(command), shape }));
    return this;
  }

  async exec(asPipeline = false) {
    const self = this._self();
    if (asPipeline) return this.execAsPipeline();
    const [calls, binary] = [self.#calls(), checkCommandOptions(self.#commandOptions)];
    const raw = await self.#connection().transact(calls.map((call) => call.command));
    const replies = raw.map((reply, at) =>
      reply instanceof Error ? reply : calls[at].shape(binary ? reply : decode(reply)),
    );
    const errorIndexes = raw.flatMap((reply, at) => (reply instanceof Error ? [at] : []));
    if (errorIndexes.length > 0) throw new MultiErrorReply(replies, errorIndexes);
    return replies;
  }

  async execAsPipeline() {
    const self = this._self();
    const [calls, connection] = [self.#calls(), self.#connection()];
    const binary = checkCommandOptions(self.#commandOptions);
    return Promise.all(
      connection.together(() =>
        calls.map(({ command, shape }) => connection.send(command, binary).then(shape)),
      ),
    );
  }

  #calls() {
    return this.#builders.map((build) => build(this.#keyPrefix));
  }

  /**
   * @param {Multi} multi
   * @param {(keyPrefix?: Bytes) => import("./commands.js").Call} build
   */
  static #add(multi, build) {
    multi._self().#builders.push(build);
    return multi;
  }

  static {
    const prototype = /** @type {any} */ (Multi.prototype);
    defineCommands(prototype, Multi.#add);
    Object.assign(prototype, {
      EXEC: prototype.exec,
      execTyped: prototype.exec,
      execAsPipelineTyped: prototype.execAsPipeline,
      sendCommand: prototype.addCommand,
    });
  }
}

module.exports = { Multi };
