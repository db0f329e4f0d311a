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
 * @param {Bytes} prefix
 * @param {Bytes} key
 */
function withPrefix(prefix, key) {
  return Buffer.concat([Buffer.from(prefix), Buffer.from(key)]);
}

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
  return copyError(errno ? Object.assign(error, { code: getSystemErrorName(-errno[1]) }) : error);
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

module.exports = { backOff, decode, isBytes, toClientError, reportGap, throwLater, warnOfGap, withPrefix };
