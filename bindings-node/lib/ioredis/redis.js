// The client in ioredis's style.
"use strict";

const { EventEmitter } = require("node:events");
const { Kind } = require("../engine/batch.js");
const { Connection } = require("../engine/connection.js");
const { defineServices } = require("../engine/services.js");
const { describeAddress, settingsOf } = require("../engine/settings.js");
const { backOff, decode, encode, isBytes, reportGap, throwLater } = require("../engine/common.js");
const { commandOf, defineCommands, toBytes, withCallback } = require("./commands.js");
const { abort, closedError, convert, refusedBy, ReplyError } = require("./errors.js");
const { optionsOf } = require("./options.js");
const { Pipeline } = require("./pipeline.js");
const { scanStream } = require("./scan-stream.js");
const { Script } = require("./scripts.js");

/** @import { BatchReader, Name } from "../engine/batch.js" */
/** @import { Call, Callback } from "./commands.js" */

/**
 * @param {Connection} connection
 * @param {import("../engine/native.js").Bytes[]} command
 * @param {boolean} binary
 */
function send(connection, command, binary) {
  if (!binary) return connection.send(command);
  return new Promise((resolve, reject) =>
    connection.start(command, true, (reply) => resolve(encode(reply)), reject),
  );
}

class Redis extends EventEmitter {
  status = "wait";
  isCluster = false;
  autoPipelineQueueSize = 0;
  /** @type {Record<string, InstanceType<typeof Script>>} */
  scriptsSet = Object.create(null);
  /** Reaches private fields through a Proxy or `Object.create`. It is a function, as Vue proxies objects. */
  _self = () => this;
  #options;
  #settings;
  /** @type {Connection | undefined} Set while commands are accepted. */
  #connection;
  /** @type {Connection | undefined} The connection that `quit()` is finishing with. */
  #quitting;
  #isReferenced = true;
  /** @type {NodeJS.Timeout | undefined} */
  #retryTimer;
  /** @type {Buffer[][]} The commands that restore the last connection's subscriptions on the next. */
  #resubscriptions = [];
  #owesGap = false;

  /** @param {unknown[]} args */
  constructor(...args) {
    super();
    this.#options = optionsOf(args);
    this.#settings = settingsOf(this.#options);
    for (const [name, script] of Object.entries(this.#options.scripts ?? {}))
      this.defineCommand(name, script);
    if (this.#options.lazyConnect) this.#setStatus("wait");
    else this.#open().catch(() => {});
  }

  /** @param {unknown[]} args */
  static createClient(...args) {
    return new Redis(...args);
  }

  // A getter, so that logging a client does not show its password.
  get options() {
    return this._self().#options;
  }

  /** As in ioredis, a subscriber is in a mode of its own only on protocol 2. */
  get mode() {
    const self = this._self();
    return Number(self.#options.protocol) === 2 && self.#connection?.isSubscribed ? "subscriber" : "normal";
  }

  get address() {
    const self = this._self();
    return describeAddress(self.#connection?.settings ?? self.#settings);
  }

  /** @param {Record<string, unknown>} [override] */
  duplicate(override = {}) {
    const namesServer = override.host || override.port || override.path;
    return new Redis({ ...this._self().#options, ...(namesServer ? { url: undefined } : {}), ...override });
  }

  /** @param {Callback} [callback] */
  connect(callback) {
    const self = this._self();
    const connect = async () => {
      if (self.#connection || self.#quitting) throw new Error("Redis is already connecting/connected");
      await self.#open();
    };
    return withCallback(connect(), callback);
  }

  disconnect(reconnect = false) {
    const self = this._self();
    if (self.status === "end") return;
    clearTimeout(self.#retryTimer);
    const connection = self.#connection ?? self.#quitting;
    if (connection && self.#options.autoResubscribe !== false)
      self.#resubscriptions = [...self.#resubscriptions, ...connection.resubscriptions()];
    connection?.close(closedError);
    self.#connection = self.#quitting = undefined;
    if (self.status !== "reconnecting") self.#setStatus("close");
    if (!reconnect) return self.#setStatus("end");
    self.#owesGap = self.#resubscriptions.length > 0;
    self.#open().catch(() => {});
  }

  end() {
    this.disconnect();
  }

  ref() {
    this._self().#setReferenced(true);
    return this;
  }

  unref() {
    this._self().#setReferenced(false);
    return this;
  }

  /**
   * @param {unknown[]} args
   * @returns {Promise<number>}
   */
  publish(...args) {
    const channel = args[0];
    const message = args[1];
    const connection = this._self().#connection;
    if (args.length === 2 && connection && isBytes(channel) && isBytes(message)) {
      return connection.publish(channel, message, false);
    }
    return /** @type {any} */ (this).call("publish", ...args);
  }

  /**
   * @param {unknown[]} args
   * @returns {Promise<number>}
   */
  spublish(...args) {
    const self = this._self();
    const channel = args[0];
    const message = args[1];
    if (
      args.length === 2 &&
      self.#connection &&
      isBytes(channel) &&
      isBytes(message) &&
      !self.#options.keyPrefix
    ) {
      return self.#connection.publish(channel, message, true);
    }
    return /** @type {any} */ (this).call("spublish", ...args);
  }

  /** @param {unknown} channel */
  async waitForSubscribers(channel, count = 1, timeout = Infinity) {
    return this._self().#requireConnection().waitForSubscribers(toBytes(channel), count, timeout);
  }

  /** @param {unknown} key */
  follow(key, options = {}) {
    return this._self().#follow(key, options, {});
  }

  /** @param {unknown} key */
  followBuffer(key, options = {}) {
    return this._self().#follow(key, options, { binary: true });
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
    const [, name] = commandOf({ name: "xlen", args: [key] }, this.#options.keyPrefix);
    return this.#requireConnection().follow(name, options, form);
  }

  /**
   * @param {string} name
   * @param {Record<string, any>} definition
   */
  defineCommand(name, definition) {
    this.scriptsSet[name] = new Script(name, definition);
    this.scriptsSet[name].addTo(this, Redis.#call);
  }

  scanStream(options = {}) {
    return scanStream((...args) => /** @type {any} */ (this).scan(...args), options);
  }

  scanBufferStream(options = {}) {
    return scanStream((...args) => /** @type {any} */ (this).scanBuffer(...args), options);
  }

  async stats() {
    return this._self().#requireConnection().stats();
  }

  backlog() {
    const self = this._self();
    return (self.#connection ?? self.#quitting)?.backlog() ?? { messages: 0, bytes: 0 };
  }

  /** @param {[string, ...unknown[]][]} [commands] */
  pipeline(commands) {
    /** @param {Call} call */
    const outcome = (call) =>
      withCallback(this._self().#run(call), call.callback).then(
        (reply) => /** @type {[null, unknown]} */ ([null, reply]),
        (error) => /** @type {[Error]} */ ([error]),
      );
    /** @param {Call[]} calls */
    const run = (calls) => this._self().#connection?.together(() => calls.map(outcome)) ?? calls.map(outcome);
    return new Pipeline(this, (calls) => Promise.all(run(calls)), commands);
  }

  /** @param {[string, ...unknown[]][] | { pipeline?: boolean }} [given] */
  multi(given) {
    const commands = Array.isArray(given) ? given : undefined;
    if (given && "pipeline" in given && given.pipeline === false) {
      throw new TypeError("nearcast does not support multi({ pipeline: false })");
    }
    return new Pipeline(this, (calls) => this._self().#transact(calls), commands);
  }

  /**
   * @param {Call[]} calls
   * @returns {Promise<[Error | null, unknown?][]>}
   */
  async #transact(calls) {
    let replies;
    try {
      const commands = calls.map((call) => commandOf(call, this.#options.keyPrefix));
      replies = await this.#requireConnection().transact(commands);
    } catch (/** @type {any} */ cause) {
      const names = calls.map(({ name }) => name);
      for (const [at, isRefused] of refusedBy(cause, names).entries()) {
        withCallback(isRefused ? Promise.reject(cause) : Promise.resolve("QUEUED"), calls[at].callback).catch(
          () => {},
        );
      }
      return abort(cause);
    }
    return calls.map(({ binary, callback }, position) => {
      withCallback(Promise.resolve("QUEUED"), callback);
      const reply = replies[position];
      return reply instanceof Error ? [reply] : [null, binary ? encode(reply) : decode(reply)];
    });
  }

  /**
   * @param {Call} call
   * @returns {Promise<any>}
   */
  #run(call) {
    try {
      const connection = this.#requireConnection();
      const command = commandOf(call, this.#options.keyPrefix);
      const name = call.name.toLowerCase();
      if (name === "quit") return this.#quit(connection, call.binary);
      if ((name === "publish" || name === "spublish") && command.length === 3) {
        return connection.publish(command[1], command[2], name === "spublish");
      }
      if (!call.script) return send(connection, command, call.binary);
      return call.script.send(command, (words) => send(connection, words, call.binary));
    } catch (error) {
      return Promise.reject(error);
    }
  }

  /** The connection, which a lazy client opens at its first command. */
  #requireConnection() {
    if (this.status === "wait") this.#open().catch(() => {});
    if (!this.#connection) throw closedError();
    return this.#connection;
  }

  /** Throws if the bus cannot be joined. The promise tells whether a server answered. */
  #open() {
    const connection = new Connection(this.#settings, {
      message: (kind, channel, pattern, payload) => this.#emitMessage(kind, channel, pattern, payload),
      gap: (lost) => reportGap(this, lost),
      failure: (error) => this.#emitError(error),
      convert,
    });
    connection.setReferenced(this.#isReferenced);
    if (this.#options.enableAutoPipelining) connection.gather();
    this.#connection = connection;
    return this.#tryConnect(connection, 1);
  }

  /**
   * Rejects if the server cannot be reached, and keeps the commands for the next attempt.
   * @param {Connection} connection
   */
  async #resubscribe(connection) {
    /** @param {Error} error */
    const reportRefusal = (error) => {
      if (!(error instanceof ReplyError)) throw error;
      this.#emitError(error);
    };
    await Promise.all(this.#resubscriptions.map((command) => connection.send(command).catch(reportRefusal)));
    if (connection !== this.#connection) return;
    this.#resubscriptions = [];
    if (this.#owesGap) process.nextTick(reportGap, this, null);
    this.#owesGap = false;
  }

  /**
   * @param {Connection} connection
   * @param {number} attempt
   */
  async #tryConnect(connection, attempt) {
    const isCurrent = () => connection === (this.#connection ?? this.#quitting);
    this.#setStatus("connecting");
    try {
      if (this.#resubscriptions.length === 0) await connection.waitUntilReachable();
      else await Promise.all([this.#resubscribe(connection), connection.waitUntilReachable()]);
    } catch (error) {
      if (isCurrent()) this.#retryOrEnd(connection, attempt, /** @type {Error} */ (error));
      throw closedError();
    }
    for (const status of ["connect", "ready"]) {
      if (!isCurrent()) throw closedError();
      this.#setStatus(status);
      await new Promise(process.nextTick);
    }
  }

  /**
   * @param {Connection} connection
   * @param {number} attempt
   * @param {Error} error
   */
  #retryOrEnd(connection, attempt, error) {
    const { retryStrategy = backOff } = this.#options;
    try {
      this.#emitError(error);
      if (connection !== this.#connection) return;
      const delay = retryStrategy?.(attempt);
      // Commands sent meanwhile are about to fail with the cause, which says more than "closed".
      if (typeof delay !== "number") return void this.#quit(connection, false);
      this.#setStatus("close");
      this.#setStatus("reconnecting", delay);
      this.#retryTimer = setTimeout(() => this.#tryConnect(connection, attempt + 1).catch(() => {}), delay);
      // Under jsdom a timer is a number.
      this.#retryTimer.unref?.();
    } catch (thrown) {
      throwLater(thrown);
    }
  }

  /**
   * @param {Connection} connection
   * @param {boolean} binary
   */
  async #quit(connection, binary) {
    this.#connection = undefined;
    this.#quitting = connection;
    await connection.flush();
    if (this.#quitting === connection) this.disconnect();
    return binary ? Buffer.from("OK") : "OK";
  }

  /**
   * @param {string} status
   * @param {unknown[]} details
   */
  #setStatus(status, ...details) {
    this.status = status;
    process.nextTick(() => this.emit(status, ...details));
  }

  /** @param {boolean} isReferenced */
  #setReferenced(isReferenced) {
    this.#isReferenced = isReferenced;
    this.#connection?.setReferenced(isReferenced);
  }

  /** @param {Error} error */
  #emitError(error) {
    if (this.listenerCount("error") > 0) this.emit("error", error);
    else console.error("[nearcast] Unhandled error event:", error.stack);
  }

  /**
   * @param {number} kind
   * @param {Name} channel
   * @param {Name} pattern
   * @param {BatchReader} payload
   */
  #emitMessage(kind, channel, pattern, payload) {
    if (kind === Kind.MESSAGE) {
      if (this.listenerCount("message")) this.emit("message", channel.text, payload.text());
      if (this.listenerCount("messageBuffer")) this.emit("messageBuffer", channel.buffer, payload.buffer());
    } else if (kind === Kind.PATTERN_MESSAGE) {
      if (this.listenerCount("pmessage")) this.emit("pmessage", pattern.text, channel.text, payload.text());
      if (this.listenerCount("pmessageBuffer")) {
        this.emit("pmessageBuffer", pattern.text, channel.buffer, payload.buffer());
      }
    } else {
      if (this.listenerCount("smessage")) this.emit("smessage", channel.text, payload.text());
      if (this.listenerCount("smessageBuffer")) this.emit("smessageBuffer", channel.buffer, payload.buffer());
    }
  }

  /**
   * @param {Redis} client
   * @param {Call} call
   */
  static #call(client, call) {
    return withCallback(client._self().#run(call), call.callback);
  }

  static {
    defineServices(
      Redis.prototype,
      (/** @type {Redis} */ client) => client._self().#requireConnection().services,
    );
    defineCommands(Redis.prototype, Redis.#call);
  }
}

module.exports = { Redis };
