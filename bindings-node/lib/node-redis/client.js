// The client in node-redis's style.
"use strict";

const { EventEmitter } = require("node:events");
const { Kind } = require("../engine/batch.js");
const { Connection } = require("../engine/connection.js");
const { sendBySha } = require("../engine/script.js");
const { defineServices } = require("../engine/services.js");
const { describeAddress } = require("../engine/settings.js");
const { sleep } = require("../engine/time-slice.js");
const { backOff, isBytes, toClientError, reportGap, withPrefix } = require("../engine/common.js");
const { checkCommandOptions } = require("./command-options.js");
const { checked, defineCommands } = require("./commands.js");
const { ClientClosedError, DisconnectsClientError, SimpleError } = require("./errors.js");
const { Listeners } = require("./listeners.js");
const { Multi } = require("./multi.js");
const { settingsFor } = require("./options.js");
const { addScripts } = require("./scripts.js");
const { toObject } = require("./words.js");

/** @import { Bytes } from "../engine/native.js" */
/** @import { CommandOptions } from "./command-options.js" */

/** Indexed by a message's `Kind`. */
const PREFIXES = /** @type {const} */ (["", "p", "s"]);

class RedisClient extends EventEmitter {
  /** Reaches private fields through a Proxy or `Object.create`. It is a function, as Vue proxies objects. */
  _self = () => this;
  /** @type {CommandOptions | undefined} It is not private, since `withCommandOptions` overrides it. */
  _commandOptions;
  isWatching = false;
  isDirtyWatch = false;
  #options;
  #settings;
  /** @type {Connection | undefined} Set while commands are accepted. */
  #connection;
  /** @type {Connection | undefined} The connection that `close()` is finishing with. */
  #closing;
  #listeners = PREFIXES.map((prefix) => new Listeners(prefix));
  #isReady = false;
  #isReferenced = true;
  /** @type {AbortController | undefined} Ends the wait between two attempts to connect. */
  #retryAbort;

  /** @param {Record<string, any>} options */
  constructor(options) {
    super();
    this.#options = options;
    this.#settings = settingsFor(options);
    this._commandOptions = options.commandOptions;
    addScripts(this, options.scripts, RedisClient.#call);
  }

  // A getter, so that logging a client does not show its password.
  get options() {
    return this._self().#options;
  }

  get address() {
    const self = this._self();
    return describeAddress(self.#connection?.settings ?? self.#settings);
  }

  get isOpen() {
    return this._self().#connection !== undefined;
  }

  get isReady() {
    return this._self().#isReady;
  }

  get isPubSubActive() {
    return this._self().#connection?.isSubscribed ?? false;
  }

  /** @param {Record<string, any>} [overrides] */
  duplicate(overrides) {
    const client = new RedisClient({ ...this._self().#options, ...overrides });
    if (!overrides?.commandOptions) client._commandOptions = this._commandOptions;
    return client;
  }

  /** @param {CommandOptions} options */
  withCommandOptions(options) {
    const _commandOptions = { ...this._commandOptions, ...options };
    return Object.assign(Object.create(this._self()), { _commandOptions });
  }

  /** @param {AbortSignal} abortSignal */
  withAbortSignal(abortSignal) {
    return this.withCommandOptions({ abortSignal });
  }

  /** @param {CommandOptions["typeMapping"]} typeMapping */
  withTypeMapping(typeMapping) {
    return this.withCommandOptions({ typeMapping });
  }

  /** Every command is sent at once, so there is no queue to jump. */
  asap() {
    return this;
  }

  async connect() {
    const self = this._self();
    if (self.#connection || self.#closing) throw new Error("Socket already opened");
    const connection = new Connection(self.#settings, {
      message: (kind, channel, pattern, payload) =>
        self.#listeners[kind].deliver(kind === Kind.PATTERN_MESSAGE ? pattern : channel, channel, payload),
      gap: (lost) => reportGap(self, lost),
      failure: (error) => self.emit("error", error),
      convert: (error) => toClientError(error, SimpleError),
    });
    connection.setReferenced(self.#isReferenced);
    self.#connection = connection;
    try {
      for (let retries = 0; !(await self.#tryConnect(connection, retries)); retries++)
        self.emit("reconnecting");
      await Promise.all(self.#listeners.map((listeners) => listeners.resubscribe(connection)));
    } catch (error) {
      if (self.#connection === connection) self.#closeConnection(() => /** @type {Error} */ (error));
      throw error;
    }
    self.emit("connect");
    if (self.#connection !== connection) throw new ClientClosedError();
    self.#isReady = true;
    self.emit("ready");
    return this;
  }

  /**
   * Resolves to true if the bus answers, and otherwise to false once it is time to try again.
   * @param {Connection} connection
   * @param {number} retries
   */
  async #tryConnect(connection, retries) {
    const cause = await connection.waitUntilReachable().catch((error) => error);
    if (this.#connection !== connection) throw new ClientClosedError();
    if (!cause) return true;
    const strategy = this.#options.socket?.reconnectStrategy ?? backOff;
    const delay = typeof strategy === "function" ? strategy(retries, cause) : strategy;
    this.emit("error", cause);
    if (typeof delay !== "number") throw delay && typeof delay === "object" ? delay : cause;
    this.#retryAbort = new AbortController();
    if (this.#connection === connection)
      await sleep(delay, { signal: this.#retryAbort.signal }).catch(() => {});
    if (this.#connection !== connection) throw cause;
    return false;
  }

  async close() {
    const self = this._self();
    const connection = self.#requireConnection();
    self.#connection = undefined;
    self.#closing = connection;
    await connection.flush();
    if (self.#closing === connection) this.destroy();
  }

  async quit() {
    await this.close();
    return "OK";
  }

  destroy() {
    const self = this._self();
    if (!self.#connection && !self.#closing) return;
    self.#closeConnection(() => new DisconnectsClientError());
    self.emit("end");
  }

  async disconnect() {
    this.destroy();
  }

  [Symbol.dispose]() {
    this.destroy();
  }

  ref() {
    const self = this._self();
    self.#isReferenced = true;
    self.#connection?.setReferenced(true);
  }

  unref() {
    const self = this._self();
    self.#isReferenced = false;
    self.#connection?.setReferenced(false);
  }

  /**
   * @param {unknown} channel
   * @param {unknown} message
   */
  publish(channel, message) {
    const connection = this._self().#connection;
    if (connection && isBytes(channel) && isBytes(message) && !this._commandOptions?.abortSignal)
      return connection.publish(channel, message, false);
    return this.sendCommand(["PUBLISH", channel, message]);
  }

  /**
   * @param {unknown} channel
   * @param {unknown} message
   */
  sPublish(channel, message) {
    const connection = this._self().#connection;
    if (connection && isBytes(channel) && isBytes(message) && !this._commandOptions?.abortSignal)
      return connection.publish(channel, message, true);
    return this.sendCommand(["SPUBLISH", channel, message]);
  }

  /**
   * @param {unknown[]} command
   * @param {CommandOptions} [options]
   */
  async sendCommand(command, options) {
    const connection = this._self().#requireConnection();
    return connection.send(checked(command), checkCommandOptions({ ...this._commandOptions, ...options }));
  }

  multi() {
    const self = this._self();
    return new Multi(() => self.#requireConnection(), self.#options, this._commandOptions);
  }

  /** @param {unknown} channel */
  async waitForSubscribers(channel, count = 1, timeout = Infinity) {
    const connection = this._self().#requireConnection();
    return connection.waitForSubscribers(checked([channel])[0], count, timeout);
  }

  /** @param {unknown} key */
  follow(key, options = {}) {
    return this._self().#follow(key, options, { shape: toObject });
  }

  /** @param {unknown} key */
  jobs(key, options = {}) {
    return this._self().#follow(key, options, { hasJobs: true });
  }

  /** @param {unknown} key */
  jobsBuffer(key, options = {}) {
    return this._self().#follow(key, options, { hasJobs: true, binary: true });
  }

  /**
   * @param {unknown} key
   * @param {Record<string, any>} options
   * @param {import("../engine/follower.js").Form} form
   */
  #follow(key, options, form) {
    const name = withPrefix(this.#options.keyPrefix ?? "", checked([key])[0]);
    return this.#requireConnection().follow(name, options, form);
  }

  /** @param {Record<string, any>} [options] */
  async *scanIterator(options) {
    let cursor = options?.cursor ?? "0";
    do {
      const reply = await /** @type {any} */ (this).scan(cursor, options);
      cursor = String(reply.cursor);
      yield reply.keys;
    } while (cursor !== "0");
  }

  async stats() {
    return this._self().#requireConnection().stats();
  }

  backlog() {
    const self = this._self();
    return (self.#connection ?? self.#closing)?.backlog() ?? { messages: 0, bytes: 0 };
  }

  #requireConnection() {
    if (!this.#connection) throw new ClientClosedError();
    return this.#connection;
  }

  /** @param {() => Error} makeError */
  #closeConnection(makeError) {
    (this.#connection ?? this.#closing)?.close(makeError);
    this.#connection = this.#closing = undefined;
    this.#isReady = false;
    this.#retryAbort?.abort();
  }

  /**
   * @param {RedisClient} client
   * @param {(keyPrefix?: Bytes) => import("./commands.js").Call} build
   */
  static async #call(client, build) {
    const self = client._self();
    const { command, shape, sha } = build(self.#options.keyPrefix);
    /** @param {Bytes[]} words */
    const send = (words) =>
      self.#requireConnection().send(words, checkCommandOptions(client._commandOptions));
    return shape(await (sha ? sendBySha(command, sha, send) : send(command)));
  }

  static {
    defineServices(
      RedisClient.prototype,
      (/** @type {RedisClient} */ client) => client._self().#requireConnection().services,
    );
    const prototype = /** @type {any} */ (RedisClient.prototype);
    defineCommands(prototype, RedisClient.#call);
    for (const [kind, prefix] of PREFIXES.entries()) {
      for (const [word, action] of /** @type {const} */ ([
        ["Subscribe", "add"],
        ["Unsubscribe", "remove"],
      ])) {
        const method = prefix ? prefix + word : word.toLowerCase();
        /**
         * @this {RedisClient}
         * @param {[unknown, any, boolean?]} args
         */
        prototype[method] = async function (...args) {
          const self = this._self();
          await self.#listeners[kind][action](self.#requireConnection(), ...args);
        };
        prototype[method.toUpperCase()] = prototype[method];
      }
    }
    Object.assign(prototype, { MULTI: prototype.multi, QUIT: prototype.quit });
  }
}

module.exports = { RedisClient };
