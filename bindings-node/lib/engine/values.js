// Conversions that both client styles use.
"use strict";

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

module.exports = { decode, reportGap };
