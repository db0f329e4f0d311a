// Small pieces that both client styles use.
"use strict";

const { getSystemErrorName, types } = require("node:util");
const { copyError } = require("./realm.js");

/** @import { Bytes, NativeError } from "./native.js" */

/**
 * `instanceof` is quick, but misses an array from another realm, as under Jest.
 * @param {unknown} value
 * @returns {value is Bytes}
 */
function isBytes(value) {
  return typeof value === "string" || value instanceof Uint8Array || types.isUint8Array(value);
}

/**
 * Any typed array, DataView or buffer as a Buffer over the same bytes. Other values stay as they are.
 * @param {any} value
 */
function viewAsBytes(value) {
  if (typeof value !== "object" || value instanceof Uint8Array) return value;
  if (ArrayBuffer.isView(value)) return Buffer.from(value.buffer, value.byteOffset, value.byteLength);
  return types.isAnyArrayBuffer(value) ? Buffer.from(value) : value;
}

/**
 * @param {Bytes} prefix
 * @param {Bytes} key
 */
function withPrefix(prefix, key) {
  return Buffer.concat([Buffer.from(viewAsBytes(prefix)), Buffer.from(key)]);
}

/** @type {Record<string, string>} Windows reports Winsock's numbers, which are not Node's. */
const WINSOCK_CODES = {
  10013: "EACCES",
  10049: "EADDRNOTAVAIL",
  10051: "ENETUNREACH",
  10053: "ECONNABORTED",
  10054: "ECONNRESET",
  10060: "ETIMEDOUT",
  10061: "ECONNREFUSED",
  10065: "EHOSTUNREACH",
};

/**
 * The error that ioredis or node-redis would give: its own class for what Redis sends as an error
 * reply, and the system's code, such as ECONNREFUSED, for a connection that failed.
 * @param {NativeError} error
 * @param {new (message: string) => Error} ErrorReply
 */
function toClientError(error, ErrorReply) {
  const { code, message } = error;
  if (code === "ERR_NEARCAST_RESPONSE" || code === "ERR_NEARCAST_AUTHENTICATION")
    return new ErrorReply(message);
  const errno = code === "ERR_NEARCAST_CONNECTION" && /\(os error (\d+)\)/.exec(message);
  return copyError(
    errno ? Object.assign(error, { code: WINSOCK_CODES[errno[1]] ?? getSystemErrorName(-errno[1]) }) : error,
  );
}

/**
 * The milliseconds before another attempt to reach a server.
 * @param {number} retries
 */
function backOff(retries) {
  return Math.min(50 * 2 ** retries, 2000);
}

/**
 * A reply with its Buffers decoded as UTF-8.
 * @param {unknown} reply
 * @returns {any}
 */
function decode(reply) {
  if (Array.isArray(reply)) return reply.map(decode);
  return Buffer.isBuffer(reply) ? reply.toString() : reply;
}

/**
 * A reply with its strings as Buffers.
 * @param {unknown} reply
 * @returns {any}
 */
function encode(reply) {
  if (Array.isArray(reply)) return reply.map(encode);
  return typeof reply === "string" ? Buffer.from(reply) : reply;
}

/**
 * Emits `gap`. With no listener it is a process warning, so that no loss is silent.
 * @param {import("node:events").EventEmitter} client
 * @param {number | null} lost
 */
function reportGap(client, lost) {
  if (!client.emit("gap", lost)) warnOfGap(lost, 'listen for "gap"');
}

/**
 * @param {number | null} lost
 * @param {string} remedy
 */
function warnOfGap(lost, remedy) {
  const text = `a subscriber lost ${lost ?? "an unknown number of"} messages; ${remedy} to handle this`;
  process.emitWarning(text, "NearcastWarning", "NEARCAST_GAP");
}

/**
 * Makes a listener's exception an uncaught one, without stopping delivery to other listeners.
 * @param {unknown} error
 */
function throwLater(error) {
  process.nextTick(() => {
    throw error;
  });
}

module.exports = {
  backOff,
  decode,
  encode,
  isBytes,
  toClientError,
  reportGap,
  throwLater,
  viewAsBytes,
  warnOfGap,
  withPrefix,
};
