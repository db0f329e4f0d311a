// Services and `watchChannels`, which are the same in both client styles.
"use strict";

const { addon } = require("./addon.js");
const { isBytes, viewAsBytes } = require("./common.js");
const { callAddon } = require("./realm.js");
const { Tasks } = require("./task.js");
const { isSliceOver, turnOfLoop } = require("./time-slice.js");

/** @import { NativeConnection, NativeError, NativeReceiver, NativeRequest, NativeTask } from "./native.js" */
/** @typedef {(error: NativeError) => Error} Convert */

const DEFAULT_TIMEOUT_MS = 30_000;
const DONE = Object.freeze({ done: true, value: undefined });
const SENT = Promise.resolve();
/** Answers and goodbyes are no tasks of a client's, since closing that must not stop them. */
const unownedTasks = new Tasks();

/**
 * @param {unknown} given
 * @param {string} what
 */
function bytesOf(given, what) {
  const bytes = viewAsBytes(given);
  if (isBytes(bytes)) return bytes;
  if (typeof bytes === "number" || typeof bytes === "bigint") return `${bytes}`;
  throw new TypeError(`${what} must be a string or bytes, not ${given === null ? null : typeof given}`);
}

/**
 * @param {any} given A timeout, or an object.
 * @param {string} method
 * @param {number} [defaultTimeout] Without it, the method takes no timeout.
 * @returns {{ timeout: number, signal?: AbortSignal }}
 */
function optionsOf(given, method, defaultTimeout) {
  const options = typeof given === "object" || given === undefined ? given : { timeout: given };
  for (const name in options) {
    if (name !== "signal" && (name !== "timeout" || !defaultTimeout))
      throw new TypeError(`${method} has no option '${name}'`);
  }
  const timeout = options?.timeout ?? defaultTimeout ?? 0;
  if (typeof timeout !== "number" || !(timeout >= 0))
    throw new TypeError("timeout must be a number of milliseconds");
  options?.signal?.throwIfAborted();
  return { timeout, signal: options?.signal };
}

class Request {
  #native;
  #convert;

  /**
   * @param {NativeRequest} native
   * @param {Convert} convert
   */
  constructor(native, convert) {
    this.data = native.takeData();
    this.#native = native;
    this.#convert = convert;
  }

  /** @param {unknown} data */
  reply(data) {
    return this.#answer(data, false);
  }

  /** @param {any} why */
  fail(why = "") {
    return this.#answer(isBytes(why) ? why : String(why?.message || why), true);
  }

  /**
   * @param {unknown} data
   * @param {boolean} isFailure
   */
  #answer(data, isFailure) {
    try {
      const bytes = bytesOf(data, "a reply");
      const task = callAddon(() => this.#native.answer(bytes, isFailure));
      return task ? unownedTasks.run(task, { convert: this.#convert }).then(() => {}) : SENT;
    } catch (error) {
      return Promise.reject(error);
    }
  }
}

/** A responder's requests or a watcher's changes. Several loops may share one, and each item goes to one. */
class Receiver {
  #services;
  #native;
  #signal;
  /** @type {Promise<unknown> | undefined} */
  #closing;
  #abort = () => this.return();

  /**
   * @param {Services} services
   * @param {NativeReceiver} native
   * @param {AbortSignal | undefined} signal
   */
  constructor(services, native, signal) {
    this.#services = services;
    this.#native = native;
    this.#signal = signal;
    services.receivers.add(this);
    signal?.addEventListener("abort", this.#abort);
  }

  [Symbol.asyncIterator]() {
    return this;
  }

  async next() {
    if (isSliceOver()) await turnOfLoop();
    while (!this.#closing) {
      const item = this.#native.take();
      if (item === null) await this.#run(this.#native.wait());
      else if (typeof item === "string") process.emitWarning(item, "NearcastWarning", "NEARCAST_RESPONDER");
      else if (Array.isArray(item)) return { done: false, value: [...item] };
      else return { done: false, value: new Request(item, this.#services.convert) };
    }
    await this.#closing;
    this.#signal?.throwIfAborted();
    return DONE;
  }

  /** It also ends a wait for the next item. */
  async return() {
    this.#services.receivers.delete(this);
    this.#signal?.removeEventListener("abort", this.#abort);
    this.#closing ??= unownedTasks
      .run(this.#native.close(), { convert: this.#services.convert })
      .catch(() => {});
    await this.#closing;
    return DONE;
  }

  /** It can be iterated at once, or first awaited until it has started. */
  begin() {
    const begun = this.#run(this.#native.begin()).then(() => this);
    // The first read reports the failure to a caller who does not await this.
    begun.catch(() => {});
    const next = () => begun.then(() => this.next());
    const iterator = { next, return: () => this.return(), [Symbol.asyncIterator]: () => iterator };
    return Object.assign(begun, iterator);
  }

  /** @param {NativeTask} task */
  async #run(task) {
    try {
      await this.#services.run(task);
    } catch (error) {
      if (this.#closing) return;
      // A loop that ends with an error does not call this itself.
      await this.return();
      throw error;
    }
  }
}

/** What one connection has of services. */
class Services {
  /** @type {Set<Receiver>} */
  receivers = new Set();
  #tasks;

  /**
   * @param {NativeConnection} connection
   * @param {Tasks} tasks
   * @param {Convert} convert
   */
  constructor(connection, tasks, convert) {
    this.native = callAddon(() => new addon.NativeServices(connection));
    this.convert = convert;
    this.#tasks = tasks;
  }

  /**
   * @param {NativeTask} task
   * @param {AbortSignal} [signal]
   */
  run(task, signal, isWork = false) {
    return this.#tasks.run(task, { convert: this.convert, signal, isWork });
  }

  close() {
    for (const receiver of this.receivers) receiver.return();
    this.native.close();
  }
}

/**
 * @param {any} prototype A client's.
 * @param {(client: any) => Services} servicesOf
 */
function defineServices(prototype, servicesOf) {
  /** @type {Record<string, (this: unknown, ...args: any[]) => unknown>} */
  const methods = {
    async dispatch(name, data, options) {
      const { signal } = optionsOf(options, "dispatch");
      const [services, service, bytes] = [servicesOf(this), bytesOf(name, "a name"), bytesOf(data, "data")];
      await services.run(
        callAddon(() => services.native.dispatch(service, bytes)),
        signal,
        true,
      );
      if (isSliceOver()) await turnOfLoop();
    },
    async waitForResponders(name, count = 1, options = undefined) {
      if (!Number.isSafeInteger(count) || count < 0) throw new TypeError("count must be a whole number");
      const { timeout, signal } = optionsOf(options, "waitForResponders", Infinity);
      const [services, service] = [servicesOf(this), bytesOf(name, "a name")];
      return services.run(
        callAddon(() => services.native.waitForResponders(service, count, timeout)),
        signal,
      );
    },
  };
  for (const [suffix, binary] of /** @type {const} */ ([
    ["", false],
    ["Buffer", true],
  ])) {
    methods[`request${suffix}`] = async function (name, data, options) {
      const { timeout, signal } = optionsOf(options, "request", DEFAULT_TIMEOUT_MS);
      const [services, service, bytes] = [servicesOf(this), bytesOf(name, "a name"), bytesOf(data, "data")];
      const task = callAddon(() => services.native.request(service, bytes, timeout, binary));
      const reply = await services.run(task, signal, true);
      if (isSliceOver()) await turnOfLoop();
      return reply;
    };
    for (const method of /** @type {const} */ (["requests", "watchChannels"])) {
      methods[method + suffix] = function (name, options) {
        const { signal } = optionsOf(options, method);
        const [services, bytes] = [servicesOf(this), bytesOf(name, "a name")];
        return new Receiver(
          services,
          callAddon(() => services.native[method](bytes, binary)),
          signal,
        ).begin();
      };
    }
  }
  Object.assign(prototype, methods);
}

exports.defineServices = defineServices;
exports.Services = Services;
