// Gives the mirrored clients' methods that nearcast lacks an error that says so, and what to do.
"use strict";

/** In node-redis's spelling. */
const NAMES_BY_ADVICE = {
  "There are no hashes: store JSON with set()":
    "hDel hExists hGet hGetAll hIncrBy hKeys hLen hmGet hmSet hScan hSet hSetNX hVals",
  "There are no lists: for a queue, use a stream and follow() with a group":
    "blMove blPop brPop brPopLPush lIndex lLen lMove lPop lPush lRange lRem lSet lTrim rPop rPopLPush rPush",
  "Only Pub/Sub, string keys and streams have methods":
    "sAdd sCard sIsMember sMembers sPop sRem sScan zAdd zCard zCount zIncrBy zPopMin zRange zRangeByScore " +
    "zRank zRem zRemRangeByScore zRevRange zScore append eval evalSha expireAt getSet incrByFloat info " +
    "pExpireAt pfAdd pfCount rename strLen time",
};

/** @type {WeakSet<Function>} */
const standIns = new WeakSet();

/**
 * @param {object} prototype
 * @param {string} passThrough The method that sends any command.
 * @param {(name: string) => string} spell
 */
function defineMissing(prototype, passThrough, spell) {
  for (const [advice, names] of Object.entries(NAMES_BY_ADVICE)) {
    for (const name of names.split(" ").map(spell)) {
      const value = () => {
        const remedy = `On a redis:// address, ${passThrough}() runs any command of the server's`;
        throw new TypeError(`nearcast has no ${name}(). ${advice}. ${remedy}.`);
      };
      standIns.add(value);
      Object.defineProperty(prototype, name, { value, writable: true, configurable: true });
    }
  }
}

/** @param {unknown} method */
const isRealMethod = (method) => typeof method === "function" && !standIns.has(method);

module.exports = { defineMissing, isRealMethod };
