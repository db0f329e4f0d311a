// `scanStream()`: a readable stream of arrays of keys.
"use strict";

/**
 * @param {(...args: unknown[]) => Promise<[unknown, unknown[]]>} scan
 * @param {Record<string, any>} options
 */
function scanStream(scan, { match, type, count, ...streamOptions }) {
  const given = Object.entries({ MATCH: match, TYPE: type || undefined, COUNT: count || undefined });
  const words = given.filter(([, value]) => value !== undefined).flat();
  let isDone = false;
  async function* batches() {
    for (let cursor = "0"; !isDone; ) {
      const [next, keys] = await scan(cursor, ...words);
      cursor = String(next);
      isDone ||= cursor === "0";
      yield keys;
    }
  }
  const close = () => {
    isDone = true;
  };
  // It is loaded only here, since that takes a millisecond.
  return Object.assign(require("node:stream").Readable.from(batches(), streamOptions), { close });
}

module.exports = { scanStream };
