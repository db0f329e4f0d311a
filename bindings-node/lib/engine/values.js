// Small pieces that both client styles use.
"use strict";

const { isUint8Array } = require("node:util").types;

/** @import { Bytes, NativeError } from "./native.js" */

/**
 * `instanceof` is quick, but misses an array from another realm, as under Jest.
 * @param {unknown} value
 * @returns {value is Bytes}
 */
function isBytes(value) {
  return typeof value === "string" || value instanceof Uint8Array || isUint8Array(value);
}

/**
 * @param {Bytes} prefix
 * @param {Bytes} key
 */
function withPrefix(prefix, key) {
  return Buffer.concat([Buffer.from(prefix), Buffer.from(key)]);
}

/**
 * Whether Redis would have sent this as an error reply.
 * @param {NativeError} error
 */
function isErrorReply({ code }) {
  return code === "ERR_NEARCAST_RESPONSE" || code === "ERR_NEARCAST_AUTHENTICATION";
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
  if (client.emit("gap", lost)) return;
  const text = `a subscriber lost ${lost ?? "an unknown number of"} messages; listen for "gap" to handle this`;
  process.emitWarning(text, "NearcastWarning", "NEARCAST_GAP");
}

module.exports = { backOff, decode, isBytes, isErrorReply, reportGap, withPrefix };
