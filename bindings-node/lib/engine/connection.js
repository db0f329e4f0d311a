// One client's connection to a bus, shared by both client styles: requests go in, and messages and
// replies come out in the order in which one Redis connection would give them.
"use strict";

const { AsyncResource } = require("node:async_hooks");
const { addon } = require("./addon.js");
const { BatchReader, Kind, MAX_EVENTS, Name, NextRead } = require("./batch.js");
const { Follower } = require("./follower.js");
const { newToken, reactor, register, wakeAfter } = require("./reactor.js");
const { callAddon, copyError, copyReply } = require("./realm.js");
const { Services } = require("./services.js");
const { withDefaultAddress } = require("./settings.js");
const { Tasks } = require("./task.js");
const { now, promiseOf } = require("./time-slice.js");
const { throwLater } = require("./common.js");

/** @import { Bytes, NativeError, NativeConnection, Settings } from "./native.js" */

/**
 * The callbacks through which a client gets messages, gaps and errors.
 * @typedef {object} Callbacks
 * @property {(kind: number, channel: Name, pattern: Name, payload: BatchReader) => void} message
 * @property {(lost: number | null) => void} gap
 * @property {(error: Error) => void} failure An error that belongs to no request.
 * @property {(error: NativeError, command?: Bytes[]) => Error} convert Makes the client's own kind of error.
 */

/**
 * @typedef {object} PendingRequest
 * @property {(reply: any) => void} resolve
 * @property {(error: Error) => void} reject
 * @property {Bytes[] | undefined} command
 * @property {PendingRequest | undefined} next
 */

/** The batch size while listeners are slow. It is small so that timers still run on time. */
const MIN_EVENTS = 8;
const SLOW_BATCH_MS = 2;
/** A server that refuses PING is still reachable, and has accepted the login. */
const PING_IS_WITHHELD = /^(NOPERM|ERR unknown command).*\bping\b/i;
const NO_NAME = new Name("", "");
const batch = new BatchReader();

class Connection {
  /** @type {NativeConnection} */
  #native;
  #token;
  /** @type {Settings} With the address that was joined. */
  #settings;
  /** As on a socket, listeners run in the async context in which the connection was opened. */
  #context;
  #callbacks;
  /** @type {import("./native.js").Publish | undefined} */
  #publish;
  /** @type {Bytes | undefined} */
  #lastChannel;
  #lastSharded = false;
  /** @type {PendingRequest | undefined} */
  #firstPending;
  /** @type {PendingRequest | undefined} */
  #lastPending;
  #channel = NO_NAME;
  #pattern = NO_NAME;
  #batchSize = MIN_EVENTS;
  #tasks = new Tasks();
  /** @type {Services | undefined} */
  #services;
  /** Whether more commands are about to be sent. */
  #isInPipeline = false;
  #isReferenced = true;
  #isClosed = false;

  /**
   * @param {Settings} settings
   * @param {Callbacks} callbacks
   */
  constructor(settings, callbacks) {
    this.#token = newToken();
    this.#callbacks = callbacks;
    this.#settings = withDefaultAddress(settings);
    this.#native = callAddon(() => addon.NativeConnection.open(reactor, this.#token, this.#settings));
    this.#context = new AsyncResource("NEARCAST");
  }

  /** Resolves once the bus has answered. One with no link did so when it was joined. */
  async waitUntilReachable() {
    if (!this.#native.hasLink()) return void (await new Promise(process.nextTick));
    await this.send(["ping"]).catch((error) => {
      if (!PING_IS_WITHHELD.test(error.message)) throw error;
    });
  }

  /** Lets the key commands that are sent in one turn of the loop wait for each other, and share a transaction. */
  gather() {
    this.#native.gather();
  }

  get settings() {
    return this.#settings;
  }

  get services() {
    this.#services ??= new Services(this.#native, this.#tasks, this.#callbacks.convert);
    return this.#services;
  }

  get isSubscribed() {
    return !this.#isClosed && this.#native.isSubscribed();
  }

  /** The commands that would make the same subscriptions on another connection. */
  resubscriptions() {
    return this.#native.resubscriptions();
  }

  backlog() {
    return { ...callAddon(() => this.#native.backlog()) };
  }

  /**
   * @param {Bytes} channel
   * @param {Bytes} data
   * @param {boolean} sharded
   * @returns {Promise<number>}
   */
  publish(channel, data, sharded) {
    this.#publish ??= this.#native.publisher();
    let outcome;
    if (channel === this.#lastChannel && sharded === this.#lastSharded) {
      outcome = this.#publish(data);
    } else {
      outcome = this.#publish(data, channel, sharded);
      // An array's bytes may change between calls.
      this.#lastChannel = typeof channel === "string" ? channel : undefined;
      this.#lastSharded = sharded;
    }
    if (typeof outcome === "number") return promiseOf(outcome);
    return outcome ? Promise.reject(this.#callbacks.convert(outcome)) : this.#expectReply();
  }

  /**
   * Runs any command. The callbacks run at the reply's place among the messages.
   * @param {Bytes[]} command
   * @param {boolean} binary Whether bulk strings in the reply are Buffers.
   * @param {PendingRequest["resolve"]} resolve
   * @param {PendingRequest["reject"]} reject
   */
  start(command, binary, resolve, reject) {
    let task;
    try {
      task = this.#native.send(command, binary, !this.#isInPipeline);
    } catch (error) {
      return reject(copyError(/** @type {NativeError} */ (error)));
    }
    if (!task) return this.#enqueue(resolve, reject, command);
    this.#tasks
      .run(task, { convert: (error) => this.#callbacks.convert(error, command) })
      .then(resolve, reject);
  }

  /**
   * @param {Bytes[]} command
   * @returns {Promise<any>}
   */
  send(command, binary = false) {
    return new Promise((resolve, reject) => this.start(command, binary, resolve, reject));
  }

  /**
   * Runs commands as MULTI and EXEC do. A command that fails has an Error for its reply.
   * @param {Bytes[][]} commands
   * @returns {Promise<any[]>} The replies, with Buffers for bulk strings.
   */
  async transact(commands) {
    this.#native.transact(commands, true);
    return this.#expectReply();
  }

  /**
   * @param {Bytes} channel
   * @param {number} count
   * @param {number} timeout In milliseconds.
   * @returns {Promise<number>}
   */
  async waitForSubscribers(channel, count, timeout) {
    if (!Number.isSafeInteger(count) || count < 0) throw new TypeError("count must be a whole number");
    if (typeof timeout !== "number" || !(timeout >= 0)) {
      throw new TypeError("timeout must be a number of milliseconds");
    }
    const task = callAddon(() => this.#native.waitForSubscribers(channel, count, timeout));
    return this.#tasks.run(task, { convert: this.#callbacks.convert });
  }

  async stats() {
    const task = callAddon(() => this.#native.stats());
    return JSON.parse(await this.#tasks.run(task, { convert: this.#callbacks.convert, isWork: true }));
  }

  /**
   * The commands that `send` sends start together, as a pipeline.
   * @template T
   * @param {() => T} send
   */
  together(send) {
    this.#isInPipeline = true;
    try {
      return send();
    } finally {
      this.#isInPipeline = false;
      if (!this.#isClosed) this.#native.start();
    }
  }

  /**
   * @param {Bytes} key
   * @param {Record<string, any>} options
   * @param {import("./follower.js").Form} form
   */
  follow(key, options, form) {
    const { convert } = this.#callbacks;
    const owner = { native: this.#native, tasks: this.#tasks, isClosed: () => this.#isClosed, convert };
    return new Follower(owner, key, options, form);
  }

  /** Resolves once every earlier request has its reply, and every earlier message has been delivered. */
  async flush() {
    // The ping fails if the server is down, but even then its reply comes after all the others.
    if (this.#firstPending || this.isSubscribed) await this.send(["ping"]).catch(() => {});
  }

  /** @param {boolean} isReferenced Whether subscriptions and waits keep the process alive. */
  setReferenced(isReferenced) {
    this.#isReferenced = isReferenced;
    this.#register();
    this.#tasks.setReferenced(isReferenced);
  }

  /** @param {() => Error} [makeError] For the requests that have no reply yet. */
  close(makeError) {
    if (this.#isClosed) return;
    this.#isClosed = true;
    this.#services?.close();
    this.#native.close();
    this.#context.emitDestroy();
    const error = this.#firstPending && makeError?.();
    while (error && this.#firstPending) this.#dequeue().reject(error);
    this.#tasks.cancel(() => makeError?.());
    this.#register();
  }

  read() {
    this.#context.runInAsyncScope(this.#read, this);
  }

  /** @param {NativeError} error */
  fail(error) {
    this.#context.runInAsyncScope(() => this.#callbacks.failure(this.#callbacks.convert(error)));
  }

  /** Delivers what has come, for about a millisecond. The rest waits for the next turn of the loop. */
  #read() {
    const began = now();
    let [time, hadReplies] = [began, false];
    do {
      const batchBegan = time;
      batch.fill(this.#native, this.#batchSize);
      hadReplies = this.#deliver() || hadReplies;
      if (this.#isClosed) return;
      time = now();
      this.#batchSize =
        time - batchBegan >= SLOW_BATCH_MS ? MIN_EVENTS : Math.min(2 * this.#batchSize, MAX_EVENTS);
    } while (batch.next === NextRead.NOW && time === began);
    if (batch.next !== NextRead.WHEN_WOKEN) this.#native.wake();
    wakeAfter(this.#token, batch.pause);
    if (hadReplies && !this.#firstPending) this.#register();
  }

  /** Returns whether the batch had a reply. */
  #deliver() {
    let hadReplies = false;
    for (let kind = batch.advance(); kind >= 0 && !this.#isClosed; kind = batch.advance()) {
      try {
        if (kind < Kind.CHANNEL) this.#callbacks.message(kind, this.#channel, this.#pattern, batch);
        else if (kind === Kind.CHANNEL) this.#channel = batch.name();
        else if (kind === Kind.PATTERN) this.#pattern = batch.name();
        else if (kind === Kind.GAP) this.#callbacks.gap(batch.value());
        else if (kind === Kind.FAILURE) this.fail(batch.value());
        else {
          hadReplies = true;
          this.#settle();
        }
      } catch (error) {
        throwLater(error);
      }
    }
    return hadReplies;
  }

  #settle() {
    const { resolve, reject, command } = this.#dequeue();
    if (batch.isJson) return resolve(JSON.parse(batch.text()));
    const reply = copyReply(batch.value(), (error) => this.#callbacks.convert(error, command));
    if (reply instanceof Error) reject(reply);
    else resolve(reply);
  }

  /** @returns {Promise<any>} */
  #expectReply() {
    return new Promise((resolve, reject) => this.#enqueue(resolve, reject, undefined));
  }

  /**
   * @param {PendingRequest["resolve"]} resolve
   * @param {PendingRequest["reject"]} reject
   * @param {PendingRequest["command"]} command
   */
  #enqueue(resolve, reject, command) {
    const request = { resolve, reject, command, next: undefined };
    if (this.#lastPending) this.#lastPending.next = request;
    this.#lastPending = request;
    if (!this.#firstPending) {
      this.#firstPending = request;
      this.#register();
    }
  }

  #dequeue() {
    const request = /** @type {PendingRequest} */ (this.#firstPending);
    this.#firstPending = request.next;
    if (!this.#firstPending) this.#lastPending = undefined;
    return request;
  }

  #register() {
    const hasWork = this.#firstPending !== undefined;
    const isActive = hasWork || this.isSubscribed;
    register(this.#token, isActive ? this : undefined, hasWork || (isActive && this.#isReferenced));
  }
}

exports.Connection = Connection;
